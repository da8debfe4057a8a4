//! Moments, as logs and events write them.

use std::time::Duration;

use csilab_sim::Span;

/// In microseconds.
pub(super) type Time = i64;

pub(super) const MILLISECOND: Time = 1000;
pub(super) const SECOND: Time = 1000 * MILLISECOND;
pub(super) const DAY: Time = 86_400 * SECOND;

/// To the tenth of a second below.
pub(super) fn span(time: Time) -> Span {
    Span(Duration::from_millis((time.max(0) / (100 * MILLISECOND) * 100) as u64))
}

/// `15:04:05`, with any fraction.
pub(super) fn of_day(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = whole.split(':').map(|part| part.parse::<u8>().ok().map(i64::from));
    let seconds = parts.next()?? * 3600 + parts.next()?? * 60 + parts.next()??;
    Some(seconds * SECOND + i64::from(format!("{fraction:0<6}").get(..6)?.parse::<u32>().ok()?))
}

/// Since 1970, in the Gregorian calendar.
fn days(year: i64, month: i64, day: i64) -> i64 {
    // A year that begins in March has its leap day at the end.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469
}

/// RFC 3339, or Go's `2006-01-02 15:04:05.999 -0700 MST`: the time since 1970, and how far its zone is ahead.
pub(super) fn dated(text: &str) -> Option<(Time, Time)> {
    let number = |range| text.get(range).and_then(|digits: &str| digits.parse::<u16>().ok()).map(i64::from);
    let (date, rest) = (days(number(0..4)?, number(5..7)?, number(8..10)?), text.get(11..)?);
    let (clock, zone) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && !":.".contains(c)).unwrap_or(rest.len()));
    let zone = zone.trim_start();
    let digits: Vec<i64> = zone.chars().skip(1).take(5).filter_map(|c| c.to_digit(10)).map(i64::from).collect();
    let ahead = match (zone.chars().next(), &digits[..]) {
        (Some(sign @ ('+' | '-')), [a, b, c, d]) => {
            ((a * 10 + b) * 60 + c * 10 + d) * if sign == '+' { 60 } else { -60 } * SECOND
        }
        _ => 0,
    };
    Some((date * DAY + of_day(clock)? - ahead, ahead))
}

/// Counts on from one date to the next. klog's have no year and no zone.
#[derive(Default)]
pub(super) struct Calendar {
    /// The last month and day, and its number.
    last: Option<((u8, u8), i64)>,
}

impl Calendar {
    /// The date is taken to be the nearest of its kind to the last one, and a leap day to be one that the log shows.
    pub fn time(&mut self, date: (u8, u8), of_day: Time) -> Time {
        let (last, number) = self.last.unwrap_or((date, 0));
        let year = if [last, date].contains(&(2, 29)) { 2024 } else { 2022 };
        let day = |year, (month, day): (u8, u8)| days(year, month.into(), day.into());
        let step = (year - 1..=year + 1).map(|other| day(other, date) - day(year, last)).min_by_key(|step| step.abs());
        let number = (number + step.unwrap_or(0)).clamp(-1_000_000, 1_000_000);
        self.last = Some((date, number));
        number * DAY + of_day
    }
}
