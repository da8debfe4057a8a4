//! What a run looks like to people and to CI.

mod consequences;
mod html;
mod junit;
mod text;
mod timeline;

pub(crate) use html::{PageRun, write_page};
pub(crate) use junit::write_junit;
pub(crate) use text::{details, headline};
pub(crate) use timeline::{flow, timeline};

/// Text from a user or a driver on one line, with nothing that a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
