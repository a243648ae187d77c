//! Dates and durations as NumPy has them: a 64-bit count of some unit, since 1970 for a date, with the lowest for "not a time".
//!
//! The calendar is the Gregorian one at all times, with no time zones and no leap seconds.

use std::fmt;

use chrono::{Datelike, NaiveDate};

use super::{Cast, DType, Scalar};
use crate::error::{Result, err};

/// Calls `$callback!` with the table of units: variant, NumPy's code, the two types, and the attoseconds or months in one.
macro_rules! unit_table {
    ($callback:ident $($before:tt)*) => {
        $callback! {
            $($before)*
            [Year, "Y", DateTimeYear, TimeDeltaYear, 12],
            [Month, "M", DateTimeMonth, TimeDeltaMonth, 1],
            [Week, "W", DateTimeWeek, TimeDeltaWeek, 7 * DAY],
            [Day, "D", DateTimeDay, TimeDeltaDay, DAY],
            [Hour, "h", DateTimeHour, TimeDeltaHour, 3600 * SECOND],
            [Minute, "m", DateTimeMinute, TimeDeltaMinute, 60 * SECOND],
            [Second, "s", DateTimeSecond, TimeDeltaSecond, SECOND],
            [Millisecond, "ms", DateTimeMillisecond, TimeDeltaMillisecond, SECOND / 1_000],
            [Microsecond, "us", DateTimeMicrosecond, TimeDeltaMicrosecond, SECOND / 1_000_000],
            [Nanosecond, "ns", DateTimeNanosecond, TimeDeltaNanosecond, 1_000_000_000],
            [Picosecond, "ps", DateTimePicosecond, TimeDeltaPicosecond, 1_000_000],
            [Femtosecond, "fs", DateTimeFemtosecond, TimeDeltaFemtosecond, 1_000],
            [Attosecond, "as", DateTimeAttosecond, TimeDeltaAttosecond, 1],
        }
    };
}
pub(super) use unit_table;

const SECOND: i128 = 1_000_000_000_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// The calendar repeats itself after 400 years, which takes chrono's beyond its own range.
const CYCLE_YEARS: i128 = 400;
const CYCLE_DAYS: i128 = 146_097;

/// Not a time.
pub(crate) const NAT: i64 = i64::MIN;

macro_rules! define_unit {
    ($([$unit:ident, $code:literal, $date:ident, $delta:ident, $size:expr],)+) => {
        /// What a date or a duration counts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum TimeUnit {
            $(#[doc = concat!("`", $code, "`")] $unit,)+
        }

        impl TimeUnit {
            /// Every unit, from the longest.
            pub const ALL: &[Self] = &[$(Self::$unit),+];

            /// What NumPy calls it.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$unit => $code,)+
                }
            }

            const fn size(self) -> i128 {
                match self {
                    $(Self::$unit => $size,)+
                }
            }
        }

        impl DType {
            /// The type of dates in this unit: NumPy's `datetime64`.
            pub const fn datetime(unit: TimeUnit) -> Self {
                match unit {
                    $(TimeUnit::$unit => Self::$date,)+
                }
            }

            /// The type of durations in this unit: NumPy's `timedelta64`.
            pub const fn timedelta(unit: TimeUnit) -> Self {
                match unit {
                    $(TimeUnit::$unit => Self::$delta,)+
                }
            }

            /// The unit, if it is a type of dates or of durations. A typed handle reads and writes their counts as `i64`.
            pub const fn time_unit(self) -> Option<TimeUnit> {
                match self {
                    $(Self::$date | Self::$delta => Some(TimeUnit::$unit),)+
                    _ => None,
                }
            }

            /// Whether it is a type of dates.
            pub const fn is_datetime(self) -> bool {
                matches!(self, $(Self::$date)|+)
            }
        }
    };
}
unit_table!(define_unit);

impl TimeUnit {
    /// Whether it is a number of months, which have no fixed length.
    const fn is_monthly(self) -> bool {
        matches!(self, Self::Year | Self::Month)
    }
}

/// The days from 1970 to a date.
fn days_to(year: i128, month: u32, day: u32) -> Option<i128> {
    let date = NaiveDate::from_ymd_opt(year.rem_euclid(CYCLE_YEARS) as i32, month, day)?;
    year.div_euclid(CYCLE_YEARS).checked_mul(CYCLE_DAYS)?.checked_add(date.to_epoch_days().into())
}

/// The year, month and day so many days from 1970.
fn date_of(days: i128) -> (i128, u32, u32) {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).unwrap_or_default();
    (days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS + i128::from(date.year()), date.month(), date.day())
}

/// A count in another unit of the same sort, rounded down, and whether that is exact.
fn rescale(count: i128, from: TimeUnit, to: TimeUnit) -> Option<(i128, bool)> {
    if from.size() >= to.size() {
        return Some((count.checked_mul(from.size() / to.size())?, true));
    }
    let ratio = to.size() / from.size();
    Some((count.div_euclid(ratio), count % ratio == 0))
}

/// Like [`rescale`], and for dates, between any two units.
fn convert(count: i128, from: TimeUnit, to: TimeUnit, is_date: bool) -> Option<(i128, bool)> {
    match (from.is_monthly(), to.is_monthly()) {
        (true, true) | (false, false) => rescale(count, from, to),
        _ if !is_date => None,
        (true, false) => {
            let months = count * from.size();
            rescale(
                days_to(1970 + months.div_euclid(12), months.rem_euclid(12) as u32 + 1, 1)?,
                TimeUnit::Day,
                to,
            )
        }
        (false, true) => {
            let (days, is_midnight) = rescale(count, from, TimeUnit::Day)?;
            let (year, month, day) = date_of(days);
            let (count, is_whole) = rescale((year - 1970) * 12 + i128::from(month) - 1, TimeUnit::Month, to)?;
            Some((count, is_whole && is_midnight && day == 1))
        }
    }
}

impl Cast {
    /// Converts to or from a type of dates or durations. Only a lossy cast treats those as the integers that they count.
    pub(super) fn extend_times(self, out: &mut Vec<u8>, values: &[u8], from: DType, to: DType) -> Result<()> {
        let refusal = |value: &[u8]| {
            let value = Scalar::from_bytes(from, value)?;
            Err(err!(
                InvalidInput,
                "the value {value} of {from} cannot be stored as {to} without changing it"
            ))
        };
        let units = from.time_unit().zip(to.time_unit());
        let Some((from_unit, to_unit)) = units.filter(|_| from.is_datetime() == to.is_datetime()) else {
            let has_nat = from.time_unit().is_some() && values.as_chunks().0.contains(&NAT.to_le_bytes());
            return match self {
                _ if values.is_empty() => Ok(()),
                Self::Lossy if has_nat => refusal(&NAT.to_le_bytes()),
                Self::Lossy if units.is_none() => self.extend(out, values, from.element(), to.element()),
                _ => refusal(&values[..from.width()]),
            };
        };
        for value in values.as_chunks().0 {
            let count = i64::from_le_bytes(*value);
            let converted = convert(count.into(), from_unit, to_unit, from.is_datetime())
                .filter(|&(_, is_exact)| is_exact || self == Self::Lossy)
                .and_then(|(count, _)| i64::try_from(count).ok().filter(|&count| count != NAT));
            match if count == NAT { Some(NAT) } else { converted } {
                Some(count) => out.extend(count.to_le_bytes()),
                None => return refusal(value),
            }
        }
        Ok(())
    }
}

/// Writes a date as ISO 8601 does, down to its unit.
pub(super) fn write_date(f: &mut fmt::Formatter<'_>, count: i64, unit: TimeUnit) -> fmt::Result {
    if count == NAT {
        return f.write_str("NaT");
    }
    let (days, _) = convert(count.into(), unit, TimeUnit::Day, true).unwrap_or_default();
    let (year, month, day) = date_of(days);
    write!(f, "{year:04}")?;
    if unit != TimeUnit::Year {
        write!(f, "-{month:02}")?;
    }
    if unit.is_monthly() {
        return Ok(());
    }
    write!(f, "-{day:02}")?;
    let mut rest = i128::from(count).rem_euclid((DAY / unit.size()).max(1)) * unit.size();
    let fields = [("T", 2), (":", 2), (":", 2), (".", 3)].into_iter().chain(std::iter::repeat(("", 3)));
    let parts =
        TimeUnit::ALL.iter().filter(|part| !part.is_monthly() && (unit.size()..DAY).contains(&part.size()));
    for (part, (separator, digits)) in parts.zip(fields) {
        write!(f, "{separator}{:0digits$}", rest / part.size())?;
        rest %= part.size();
    }
    Ok(())
}

pub(super) fn write_duration(f: &mut fmt::Formatter<'_>, count: i64) -> fmt::Result {
    if count == NAT { f.write_str("NaT") } else { write!(f, "{count}") }
}

/// Reads what [`write_date`] or [`write_duration`] gives. A date may stop at any field, but must be one that `dtype` has.
#[cfg(feature = "formats")]
pub(crate) fn parse_time(dtype: DType, text: &str) -> Option<Scalar> {
    let count = match text {
        _ if text.eq_ignore_ascii_case("nat") => NAT,
        _ if dtype.is_datetime() => parse_date(text, dtype.time_unit()?).filter(|&count| count != NAT)?,
        _ => text.parse().ok()?,
    };
    Scalar::from_bytes(dtype, &count.to_le_bytes()).ok()
}

#[cfg(feature = "formats")]
fn parse_date(text: &str, unit: TimeUnit) -> Option<i64> {
    let number = |digits: &str| {
        digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse::<u64>().ok())?
    };
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "0"));
    let (sign, date) = date.strip_prefix('-').map_or((1, date), |date| (-1, date));
    let mut fields = date.splitn(3, '-').map(number);
    let year = sign * i128::from(fields.next()??);
    let mut next = || u32::try_from(fields.next().unwrap_or(Some(1))?).ok();
    let days = days_to(year, next()?, next()?)?;
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let mut within =
        i128::from(number(fraction)?) * 10i128.pow(18u32.checked_sub(fraction.len().try_into().ok()?)?);
    for (field, (seconds, limit)) in time.splitn(3, ':').zip([(3600, 24), (60, 60), (1, 60)]) {
        within += i128::from(number(field).filter(|&value| value < limit)?) * seconds * SECOND;
    }
    let (count, is_exact) = convert(days, TimeUnit::Day, unit, true)?;
    let size = if unit.is_monthly() { DAY } else { unit.size() };
    (is_exact && within % size == 0).then(|| count.checked_add(within / size)?.try_into().ok())?
}
