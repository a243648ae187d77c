//! Reduces the nonzeros of sparse operands, and at the end lets the background stand in for all the other elements.

use std::ops::Range;

use async_trait::async_trait;
use futures::{StreamExt, stream};

use super::{Reduction, Totals};
use crate::{
    buffer::Buffer,
    compute::{
        accumulate::{self, Accumulator, Copies},
        extent::Extent,
        graph::Role,
        pass::{
            cells::Cells,
            lanes::{self, Job},
            merged::Merged,
        },
        program::{Background, Program, Workspace},
        scratch::allocate,
    },
    error::Result,
    read::{RowReader, SparseRows},
    schema::DType,
    store::Entry,
};

/// A task has at least this many nonzeros, and more if its state is large, so that merging costs little beside it.
const TASK_NONZEROS: usize = 1 << 18;
const NONZEROS_PER_CELL: usize = 8;
const STATE_BYTES_PER_NONZERO: usize = 4;

/// The state of the cells from some index of the result's first axis on.
struct Partial<'a> {
    first_row: u64,
    cells: Cells<'a>,
    totals: Totals,
    /// How many elements each cell has had, unless the background changes nothing.
    counts: Option<Box<dyn Accumulator>>,
}

struct RowJob<'a> {
    reduction: &'a Reduction,
    counts_elements: bool,
    /// The cells under one index of the result's first axis.
    row_cells: usize,
}

impl<'a> RowJob<'a> {
    fn start(&self, rows: Range<u64>) -> Result<Partial<'a>> {
        let Reduction { program, roles, cells, empty, .. } = self.reduction;
        let mut window = Extent::whole(cells);
        window[0].start = rows.start;
        let mut partial = Partial {
            first_row: rows.start,
            cells: Cells::new(&program.shape, roles, window),
            totals: empty.with_cells(0)?,
            counts: self.counts_elements.then(accumulate::counter),
        };
        self.extend(&mut partial, rows.end)?;
        Ok(partial)
    }

    fn extend(&self, partial: &mut Partial<'_>, end_row: u64) -> Result<()> {
        let cells = (end_row - partial.first_row) as usize * self.row_cells;
        partial.totals.grow(cells)?;
        partial.counts.as_mut().map_or(Ok(()), |counts| counts.grow(cells))
    }

    fn add(&self, partial: &mut Partial<'_>, rows: &SparseRows, workspace: &Workspace) {
        let program = &self.reduction.program;
        let (runs, spread) = partial.cells.of_rows(rows);
        partial.totals.add(program, workspace, runs, spread);
        if let Some(counts) = &mut partial.counts {
            counts.add(program.output(workspace, 0), runs, spread);
        }
    }

    fn merge(&self, whole: &mut Partial<'_>, later: &Partial<'_>) {
        let first = later.first_row as usize * self.row_cells;
        whole.totals.merge(first, &later.totals);
        if let (Some(counts), Some(later)) = (&mut whole.counts, &later.counts) {
            counts.merge(first, &**later);
        }
    }
}

/// Decodes and reduces the blocks of a lone operand on all cores.
struct BlockJob<'a> {
    rows: &'a RowJob<'a>,
    reader: &'a RowReader,
    /// Whether a task's nonzeros go to a few consecutive rows of the result, so that it needs a state for those alone.
    is_local: bool,
}

impl BlockJob<'_> {
    /// The cells that every task has a state for.
    fn repeated_cells(&self) -> usize {
        if self.is_local { self.rows.row_cells } else { self.rows.reduction.cells.size() as usize }
    }
}

#[async_trait]
impl<'a> Job for BlockJob<'a> {
    type Task = Vec<Entry>;
    type Outcome = Option<Partial<'a>>;

    fn program(&self) -> &Program {
        &self.rows.reduction.program
    }

    fn task_bytes(&self) -> usize {
        self.repeated_cells()
            .saturating_mul(self.rows.reduction.empty.cell_bytes())
            .saturating_add(TASK_NONZEROS)
    }

    async fn work(&self, workspace: &mut Workspace, entries: Vec<Entry>) -> Result<Option<Partial<'a>>> {
        let all_rows = self.rows.reduction.cells[0];
        let mut partial = None;
        let add = |rows: &SparseRows, values: &[u8]| {
            let reached = if self.is_local { rows.first_indices() } else { 0..all_rows };
            let partial = match &mut partial {
                Some(partial) => partial,
                None => partial.insert(self.rows.start(reached.clone())?),
            };
            self.rows.extend(partial, reached.end)?;
            self.program().run_on_rows(workspace, rows, &[values])?;
            self.rows.add(partial, rows, workspace);
            Ok(())
        };
        self.reader.visit(&entries, add).await?;
        if let Some(partial) = &mut partial {
            partial.totals.flush();
        }
        Ok(partial)
    }
}

pub(super) async fn reduce(
    reduction: &Reduction,
    backgrounds: &[Background],
    results: &mut [Buffer],
) -> Result<()> {
    let Reduction { program, roles, cells, empty, .. } = reduction;
    let row_cells = (cells.size() / u128::from(cells[0])) as usize;
    let job = RowJob { reduction, counts_elements: !empty.ignore(backgrounds), row_cells };
    let mut whole = job.start(0..cells[0])?;

    let reader = match &program.stored[..] {
        [only] if only.transform().is_ordered() || !empty.needs_order() => {
            RowReader::new(&only.source, only.transform())?
        }
        _ => None,
    };
    if let Some(reader) = &reader {
        let is_local = roles.len() > 1 && roles[0] == Role::Kept && reader.keeps_row_order();
        let blocks = BlockJob { rows: &job, reader, is_local };
        let for_cells = blocks.repeated_cells().saturating_mul(NONZEROS_PER_CELL);
        let nonzeros = TASK_NONZEROS.max(for_cells).max(blocks.task_bytes() / STATE_BYTES_PER_NONZERO);
        let tasks = stream::try_unfold(reader.scan(), |mut scan| async move {
            let entries = scan.next_holding(nonzeros as u64).await?;
            Ok((!entries.is_empty()).then_some((entries, scan)))
        });
        let deliver = |later: Option<Partial<'_>>| {
            if let Some(later) = &later {
                job.merge(&mut whole, later);
            }
            Ok(())
        };
        lanes::run(&blocks, tasks.boxed(), deliver).await?;
    } else {
        let mut merged = Merged::new(program)?;
        while merged.advance().await? {
            job.add(&mut whole, &merged.rows, &merged.workspace);
        }
        whole.totals.flush();
    }

    if let Some(counts) = whole.counts.take() {
        let mut seen = allocate(cells, DType::U64)?;
        counts.finish(0..cells.size() as usize, &mut seen)?;
        let seen: &[u64] = bytemuck::cast_slice(&seen);
        whole.cells.for_each_share(&Extent::whole(&program.shape), |cell, all| {
            let unseen = Copies { count: all.count - u128::from(seen[cell]), index: None };
            whole.totals.add_copies(cell, backgrounds, unseen);
        });
    }
    whole.totals.finish_all(cells, results)
}
