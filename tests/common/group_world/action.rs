//! What a process can do to a group, and the states that the model allows afterwards.

use std::collections::BTreeMap;

use blocktensor::{ChangeSet, ErrorKind, Group, GroupTransaction, Member, Options, Result};

use super::{Dice, content::Content, draw, edit::Edit};

/// The newest version, and those that are tagged.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub content: Content,
    pub tags: BTreeMap<String, Content>,
}

pub enum Action {
    Alone(Edit),
    /// The transaction reads all that it sees after this many edits, if it has so many.
    Transaction {
        edits: Vec<Edit>,
        reads_after: usize,
        ending: Ending,
    },
    /// Two transactions begin on one version, and end alike. The second may conflict.
    Race([Edit; 2], Ending),
    /// Adds a tag, or removes it if it is there.
    Tag(&'static str),
    Restore {
        path: String,
        tag: String,
    },
    Compact,
    /// Another group takes the place of this one.
    Overwrite(Vec<Edit>),
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Commit,
    /// Other work reclaims space while it is open.
    CommitAfterCompaction,
    ChangeSet,
    Rollback,
}

impl State {
    pub async fn of(group: &Group) -> Result<Self> {
        let mut tags = BTreeMap::new();
        for (tag, version) in group.tags().await? {
            tags.insert(tag, Content::of(&group.snapshot_at(version).await?).await?);
        }
        Ok(Self { content: Content::of(group).await?, tags })
    }
}

async fn begin(group: &Group, edits: &[Edit]) -> Result<GroupTransaction> {
    let mut txn = group.begin().await?;
    for edit in edits {
        edit.write_in(&mut txn).await?;
    }
    Ok(txn)
}

async fn prepare(txn: GroupTransaction) -> Result<ChangeSet> {
    ChangeSet::from_bytes(&txn.prepare().await?.to_bytes())
}

impl Action {
    pub fn any(dice: &mut Dice, state: &State) -> Self {
        use Ending::*;
        let content = &state.content;
        let tag = dice.pick(&["best", "last"]);
        match (dice.below(32), state.tags.get(tag)) {
            (0..6, _) => Self::Alone(draw::edit(dice, content, None)),
            (6..11, _) => {
                let first = draw::edit(dice, content, None);
                let second = draw::edit(dice, content, Some(first.path.clone()));
                Self::Race([first, second], dice.pick(&[Commit, CommitAfterCompaction, ChangeSet]))
            }
            (11..14, _) => Self::Tag(tag),
            (14..16, Some(tagged)) => {
                let shared: Vec<_> = content.0.keys().filter(|&path| tagged.0.contains_key(path)).collect();
                Self::Restore { path: dice.pick(&shared).clone(), tag: tag.into() }
            }
            (16..18, _) => Self::Compact,
            (18, _) if content.0.len() > 4 => Self::Overwrite(draw::edits(dice, &Content::empty(), 12)),
            _ => Self::Transaction {
                edits: draw::edits(dice, content, 12),
                reads_after: dice.below(16),
                ending: dice.pick(&[
                    Commit,
                    Commit,
                    Commit,
                    CommitAfterCompaction,
                    ChangeSet,
                    ChangeSet,
                    Rollback,
                ]),
            },
        }
    }

    /// The states that it may leave if it succeeds.
    pub fn outcomes(&self, state: &State) -> Vec<State> {
        let mut tags = state.tags.clone();
        let mut content = state.content.clone();
        let contents = match self {
            Self::Transaction { ending: Ending::Rollback, .. } | Self::Compact => vec![content],
            Self::Alone(edit) => vec![content.after([edit]).unwrap()],
            Self::Transaction { edits, .. } => vec![content.after(edits).unwrap()],
            Self::Race([first, second], _) => [[first, second], [second, first]]
                .into_iter()
                .filter_map(|order| content.after(order))
                .collect(),
            Self::Tag(name) => {
                let removed = tags.remove(*name);
                if removed.is_none() {
                    tags.insert((*name).into(), content.clone());
                }
                vec![content]
            }
            Self::Restore { path, tag } => {
                content.remove(path);
                content.0.extend(tags[tag].subtree(path));
                vec![content]
            }
            Self::Overwrite(edits) => {
                tags.clear();
                vec![Content::empty().after(edits).unwrap()]
            }
        };
        contents.into_iter().map(|content| State { content, tags: tags.clone() }).collect()
    }

    /// The state between its two commits, if it has two, and otherwise the one before it.
    pub fn halfway(&self, state: &State) -> State {
        match self {
            Self::Race([first, _], Ending::Commit | Ending::CommitAfterCompaction) => {
                State { content: state.content.after([first]).unwrap(), ..state.clone() }
            }
            _ => state.clone(),
        }
    }

    /// Writers of different members never conflict.
    pub fn may_fail_with(&self, kind: ErrorKind) -> bool {
        let Self::Race([first, second], _) = self else { return false };
        kind == ErrorKind::Conflict
            && (first.path == second.path || !first.keeps_paths() || !second.keeps_paths())
    }

    pub fn compacts_under_a_transaction(&self) -> bool {
        let (Self::Transaction { ending, .. } | Self::Race(_, ending)) = self else { return false };
        matches!(ending, Ending::CommitAfterCompaction)
    }

    pub async fn run(&self, group: &mut Group, state: &State, options: Options) -> Result<()> {
        match self {
            Self::Alone(edit) => edit.write_alone(group).await?,
            Self::Transaction { edits, reads_after, ending } => {
                let mut txn = group.begin().await?;
                for (number, edit) in edits.iter().enumerate() {
                    edit.write_in(&mut txn).await?;
                    if number == *reads_after {
                        let expected = state.content.after(&edits[..=number]).unwrap();
                        assert_eq!(Box::pin(Content::seen_by(&mut txn)).await?.difference(&expected), None);
                    }
                }
                Box::pin(ending.end(group, vec![txn])).await?;
            }
            Self::Race(edits, ending) => {
                let both = vec![begin(group, &edits[..1]).await?, begin(group, &edits[1..]).await?];
                Box::pin(ending.end(group, both)).await?;
            }
            Self::Tag(name) if state.tags.contains_key(*name) => group.remove_tag(name).await?,
            Self::Tag(name) => group.tag(name, group.version()).await?,
            Self::Restore { path, tag } => match group.get(path).await? {
                Some(Member::Tensor(tensor)) => _ = tensor.restore(&**tag).await?,
                Some(Member::Text(column)) => _ = column.restore(&**tag).await?,
                _ => _ = group.group(path).await?.restore(&**tag).await?,
            },
            Self::Compact => group.compact().await?,
            Self::Overwrite(edits) => {
                let mut new = Group::build(group.location(), options.with_overwrite(true)).await?;
                for edit in edits {
                    edit.write_in(&mut new).await?;
                }
                *group = new.finish().await?;
            }
        }
        Ok(())
    }

    /// A few lines, without the values.
    pub fn summary(&self) -> String {
        let lines =
            |edits: &[Edit]| edits.iter().map(|edit| format!("\n  {}", edit.summary())).collect::<String>();
        match self {
            Self::Alone(edit) => edit.summary(),
            Self::Transaction { edits, ending, .. } => format!("Transaction, {ending:?}{}", lines(edits)),
            Self::Race(edits, ending) => format!("Race, {ending:?}{}", lines(edits)),
            Self::Tag(name) => format!("Tag({name})"),
            Self::Restore { path, tag } => format!("Restore({path:?}, {tag})"),
            Self::Compact => "Compact".into(),
            Self::Overwrite(edits) => format!("Overwrite{}", lines(edits)),
        }
    }
}

impl Ending {
    async fn end(self, group: &Group, transactions: Vec<GroupTransaction>) -> Result<()> {
        let mut sets = Vec::new();
        for txn in transactions {
            match self {
                Self::Commit => _ = txn.commit().await?,
                Self::CommitAfterCompaction => {
                    group.compact().await?;
                    txn.commit().await?;
                }
                Self::ChangeSet => sets.push(prepare(txn).await?),
                Self::Rollback => txn.rollback(),
            }
        }
        if !sets.is_empty() {
            group.compact().await?;
            group.commit_changes(sets).await?;
        }
        Ok(())
    }
}
