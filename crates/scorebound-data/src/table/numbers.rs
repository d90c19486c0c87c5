//! Numbers as people write them: with either decimal mark, marks between thousands, and a currency's sign.

use super::Spelling;

/// How programs spell a missing value, in lower case.
const MISSING: [&str; 10] = ["", "nan", "na", "n/a", "#n/a", "<na>", "null", "nat", "?", "#div/0!"];
/// More of those, which among words may be a category.
const NO_NUMBER: [&str; 9] = ["none", "-", "--", "–", ".", "..", "missing", "#value!", "#num!"];
const SIGNS: [char; 6] = ['$', '€', '£', '¥', '%', ' '];
/// What sets off thousands, besides a point or a comma.
const SPACERS: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];
/// Decimals that lose their final zeros have three digits nine times in ten, so fewer cells than this show nothing.
const TELLING: usize = 30;

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|gap| gap.eq_ignore_ascii_case(cell))
}

pub(super) fn is_no_number(cell: &str) -> bool {
    is_missing(cell) || NO_NUMBER.iter().any(|gap| gap.eq_ignore_ascii_case(cell))
}

/// Whether a cell is a number, finite or not, or marks a missing one.
pub(crate) fn is_value(cell: &str) -> bool {
    either(cell).is_some() || is_no_number(cell)
}

pub(crate) fn is_finite(cell: &str) -> bool {
    either(cell).is_some_and(f64::is_finite)
}

pub(crate) fn is_integer(cell: &str) -> bool {
    cell.parse::<i64>().is_ok()
}

pub(super) fn either(cell: &str) -> Option<f64> {
    read(cell, '.').or_else(|| read(cell, ','))
}

/// The cell's number, if `mark` is the decimal mark.
pub(super) fn read(cell: &str, mark: char) -> Option<f64> {
    if (mark == '.' || !cell.contains('.'))
        && let Ok(value) = cell.parse()
    {
        return Some(value);
    }
    let cell = cell.replace('−', "-");
    let (sign, rest) = cell.strip_prefix('-').map_or((1.0, &cell[..]), |rest| (-1.0, rest));
    let digits = rest.trim_matches(SIGNS);
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let is_spacer = |letter: char| SPACERS.contains(&letter) || letter == '.' || letter == ',';
    let mut groups = whole.trim_start_matches(['+', '-']).split(is_spacer);
    let is_grouped = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
    let whole = if is_grouped { whole.replace(is_spacer, "") } else { whole.into() };
    let plain = if digits.contains(mark) { format!("{whole}.{fraction}") } else { whole };
    plain.parse::<f64>().ok().filter(|_| mark == '.' || !digits.contains('.') || is_grouped).map(|value| sign * value)
}

/// What the cells of a column show of its decimal mark. Each pair is for the point and for the comma.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// A row that can be read only with this as the decimal mark.
    pub proof: [Option<usize>; 2],
    /// The rows, and the first of them, in which this mark may set off either decimals or thousands.
    doubtful: [(usize, usize); 2],
    /// Whether there are whole numbers of three digits, and of more, without any mark.
    has_bare: [bool; 2],
}

impl Evidence {
    pub fn add(&mut self, row: usize, cell: &str) {
        if !cell.contains(['.', ',']) {
            let digits = cell.bytes().filter(u8::is_ascii_digit).count();
            self.has_bare[0] |= digits == 3;
            self.has_bare[1] |= digits > 3;
            return;
        }
        // Most cells only repeat a proof.
        if self.proof[0].is_some() && !cell.contains(',') {
            return;
        }
        match [read(cell, '.'), read(cell, ',')] {
            [Some(_), None] => self.proof[0] = self.proof[0].or(Some(row)),
            [None, Some(_)] => self.proof[1] = self.proof[1].or(Some(row)),
            [Some(_), Some(_)] => {
                let (count, first) = &mut self.doubtful[usize::from(cell.contains(','))];
                (*count, *first) = (*count + 1, if *count == 0 { row } else { *first });
            }
            [None, None] => {}
        }
    }

    /// The decimal mark, or else a row that shows the doubt. `in_table` says which marks other columns have proof of.
    pub fn mark(&self, in_table: [bool; 2], has_semicolons: bool, is_declared: bool) -> Result<char, usize> {
        let [(points, first_point), (commas, first_comma)] = self.doubtful;
        // A column of `812` and `3.456` is one of whole numbers.
        let sets_off_thousands = |count: usize| {
            self.has_bare == [true, false] && count >= if has_semicolons || commas > 0 { 3 } else { TELLING }
        };
        match (self.proof, in_table) {
            ([Some(one), Some(other)], _) => Err(one.max(other)),
            ([Some(_), None], _) => Ok('.'),
            ([None, Some(_)], _) => Ok(','),
            _ if points + commas == 0 => Ok('.'),
            _ if points > 0 && commas > 0 => Err(first_comma),
            (_, [true, false]) => Ok('.'),
            (_, [false, true]) => Ok(','),
            _ if commas > 0 => {
                if sets_off_thousands(commas) {
                    Ok('.')
                } else {
                    Err(first_comma)
                }
            }
            _ if is_declared => Ok('.'),
            _ if sets_off_thousands(points) => Ok(','),
            _ if has_semicolons => Err(first_point),
            _ => Ok('.'),
        }
    }
}

/// How these cells, which are numbers, are written.
pub(super) fn spelling<'a>(cells: impl Iterator<Item = &'a str> + Clone, mark: char) -> Spelling {
    let first = cells.clone().next().unwrap_or_default().trim_start_matches(['-', '−']);
    let [start, end] = [first.len() - first.trim_start_matches(SIGNS).len(), first.trim_end_matches(SIGNS).len()];
    let fraction = |cell: &str| match cell.trim_end_matches(SIGNS).split_once(mark) {
        Some((_, fraction)) if !fraction.contains(['e', 'E']) => fraction.len(),
        _ => 0,
    };
    // More digits than these are those of a float, and no format's.
    let decimals = cells.map(fraction).min().filter(|decimals| *decimals <= 9).unwrap_or(0);
    Spelling::Number { decimals, prefix: first[..start].into(), suffix: first[end.max(start)..].into() }
}
