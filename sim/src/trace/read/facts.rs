//! Recovers the typed facts that the format holds only as fixed texts. Nothing else may read meaning into a text.

use super::{Names, Problem};
use crate::host::Errno;
use crate::trace::{Cause, Effect, Event};

/// None for a text that no [`Effect`] prints.
pub(super) fn effect(text: &str, names: &mut Names) -> Result<Option<Effect>, Problem> {
    Ok(if let Some(point) = text.strip_prefix("pauses at ") {
        Some(Effect::Pause(names.keep("effect", point)?))
    } else if let Some(status) = text.strip_prefix("a helper exits with ") {
        status.parse().ok().map(Effect::HelperExits)
    } else if let Some((call, name)) = text.split_once(" fails with ") {
        call.parse().ok().zip(errno(name)).map(|(call, errno)| Effect::SystemCallFails(call, errno))
    } else {
        let plain = [Effect::ApiReadFails, Effect::ApiWriteFails, Effect::CacheLags, Effect::HelperStalls];
        plain.into_iter().find(|effect| effect.to_string() == text)
    })
}

fn errno(name: &str) -> Option<Errno> {
    match name.strip_prefix("Other(") {
        Some(number) => number.strip_suffix(')')?.parse().ok().map(Errno::Other),
        None => serde_json::from_value(name.into()).ok(),
    }
}

pub(super) fn cause(error: &str) -> Option<Cause> {
    // The rest is a driver's or a fault rule's own message, which could say anything.
    let quotes = ["rpc error: ", "Internal error occurred: "];
    let own = &error[..quotes.iter().filter_map(|quote| error.find(quote)).min().unwrap_or(error.len())];
    if own.contains(" volume data file ") {
        Some(Cause::UnusableMetadata)
    } else {
        own.starts_with("volume uses the ReadWriteOncePod ").then_some(Cause::SinglePodConflict)
    }
}

/// The PV's name is the first quoted word.
pub(super) fn attached_volume(event: &Event) -> Option<String> {
    event.message.split('"').nth(1).filter(|_| event.reason == "SuccessfulAttachVolume").map(String::from)
}
