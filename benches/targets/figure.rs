//! What several measurements of one thing come to, and how it is reported.

use std::fmt;

/// Sorted. An infinite value stands for one that lies beyond what was measured.
#[derive(Clone)]
pub struct Figure(Vec<f64>);

impl FromIterator<f64> for Figure {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Figure {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Figure(values)
    }
}

impl Figure {
    /// A count, or another value that has no spread.
    pub fn exactly(value: f64) -> Figure {
        Figure(vec![value])
    }

    pub fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2].midpoint(self.0[self.0.len() / 2])
    }
}

/// The median, and then the lowest and the highest value.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spread = match self.0[..] {
            [lowest, .., highest] => format!(" ({} to {})", rounded(lowest), rounded(highest)),
            _ => String::new(),
        };
        f.pad(&(rounded(self.median()) + &spread))
    }
}

pub fn rounded(value: f64) -> String {
    match value {
        f64::INFINITY => "none".into(),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub fn report(what: &str, figure: &Figure, target: Target, detail: &str) {
    let (is_met, bound) = match target {
        Target::AtLeast(least) => (figure.median() >= least, format!("≥ {least}")),
        Target::AtMost(most) => (figure.median() <= most, format!("≤ {most}")),
    };
    line(if is_met { "met" } else { "MISSED" }, what, &figure.to_string(), &bound, detail);
}

/// For a figure that has no target.
pub fn mention(what: &str, figure: &Figure) {
    line("", what, &figure.to_string(), "", "");
}

pub fn line(verdict: &str, what: &str, value: &str, bound: &str, detail: &str) {
    println!("{}", format!("{verdict:6} {what:58} {value:>22} {bound:>8}  {detail}").trim_end());
}
