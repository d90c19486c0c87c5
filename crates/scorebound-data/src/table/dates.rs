//! Dates and times, as the seconds since 1970 began.

use std::fmt::Write;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

/// A date that is also a whole number.
pub(super) const COMPACT: &str = "%Y%m%d";
const DAYS: [&str; 19] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    COMPACT,
];
const TIMES: [&str; 9] = [
    "",
    " %H:%M:%S%.f",
    " %H:%M",
    "T%H:%M:%S%.f",
    "T%H:%M",
    "T%H:%M:%S%.fZ",
    "T%H:%M:%S%.f%:z",
    " %H:%M:%S%.f%:z",
    " %I:%M:%S %p",
];
const CLOCKS: [&str; 2] = ["%H:%M:%S%.f", "%H:%M"];
/// chrono reads `21` as a year of four digits too, so other years are taken for a misreading.
const YEARS: std::ops::RangeInclusive<i32> = 1000..=2999;

/// The patterns that a cell fits.
pub(super) fn patterns(cell: &str) -> Vec<String> {
    let dated = DAYS.iter().flat_map(|day| TIMES.iter().map(move |time| format!("{day}{time}")));
    dated.chain(CLOCKS.map(String::from)).filter(|pattern| read(cell, pattern).is_some()).collect()
}

pub(super) fn read(cell: &str, pattern: &str) -> Option<f64> {
    if CLOCKS.contains(&pattern) {
        let time = NaiveTime::parse_from_str(cell, pattern).ok()?;
        return Some((time - NaiveTime::MIN).as_seconds_f64());
    }
    let moment = if pattern.ends_with("%:z") {
        DateTime::parse_from_str(cell, pattern).ok()?.naive_utc()
    } else if pattern.contains("%M") {
        // Spreadsheets leave midnight out.
        let day = || NaiveDate::parse_from_str(cell, pattern.split(['T', ' ']).next()?).ok().map(NaiveDateTime::from);
        NaiveDateTime::parse_from_str(cell, pattern).ok().or_else(day)?
    } else {
        NaiveDate::parse_from_str(cell, pattern).ok().filter(|_| pattern != COMPACT || cell.len() == 8)?.into()
    };
    let (moment, year) = (moment.and_utc(), chrono::Datelike::year(&moment));
    YEARS.contains(&year).then(|| moment.timestamp() as f64 + f64::from(moment.timestamp_subsec_micros()) / 1e6)
}

pub(super) fn write(seconds: f64, pattern: &str) -> String {
    let mut cell = String::new();
    let moment = DateTime::from_timestamp_micros((seconds * 1e6).round() as i64);
    moment.and_then(|moment| write!(cell, "{}", moment.format(pattern)).ok()).map_or(String::new(), |()| cell)
}
