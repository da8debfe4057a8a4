//! Makes scenarios of what users have: manifests, events and kubelet logs. `docs/import.md` describes it.
//!
//! Logs and events become facts, and those a story. Manifests give its set-up or, alone, a whole scenario.

mod cast;
mod draft;
mod echo;
mod events;
mod fact;
mod facts;
mod failure;
mod input;
mod log;
mod manifests;
mod scrub;
mod selection;
mod story;
mod time;

use std::path::PathBuf;

pub(crate) use draft::Draft;
pub(crate) use echo::LoggedError;
pub(crate) use input::Document;
use itertools::Itertools;
pub(crate) use selection::Selection;
pub(crate) use story::Plan;

use self::facts::Facts;
use self::input::Input;
use self::scrub::Scrubber;
use crate::yaml::FileError;

pub(crate) struct Import {
    pub plan: Plan,
    /// None without a log or events.
    pub errors: Option<Vec<LoggedError>>,
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ImportError {
    #[error(transparent)]
    File(#[from] FileError),
    /// With what was read, and what was looked for.
    #[error("there is nothing to import{}", .0.iter().map(|line| format!("\n  {line}")).join(""))]
    Nothing(Vec<String>),
}

pub(crate) fn import(paths: &[PathBuf], selection: &Selection) -> Result<Import, ImportError> {
    let Input { documents, logs, mut notes } = Input::read(paths)?;
    let (events, objects): (Vec<_>, Vec<_>) = documents.into_iter().partition(|it| it.value["kind"] == "Event");
    let (scrubber, mut reader) = (Scrubber::new(&objects), log::Reader::new());
    let whole = manifests::import(&objects, &Selection::default())?;
    let mut facts = Facts::new(selection, &scrubber, &whole);
    logs.into_iter().try_for_each(|log| reader.read(log, &mut facts))?;
    facts.align(&Vec::from_iter(events.iter().filter_map(|event| events::facts(event).into_iter().next())));
    events.iter().flat_map(events::facts).try_for_each(|fact| facts.add(fact))?;
    let (all, left_out) = facts.finish()?;
    notes.extend(left_out);
    if let Some((plan, errors)) = story::tell(&all, &whole, &scrubber)? {
        return Ok(Import { plan, errors: Some(errors), notes });
    }
    let read = format!("{} line(s) of logs and {} event(s)", reader.lines, events.len());
    let unselected = facts.unselected.iter().join(", ");
    let draft = if selection.is_empty() { whole.draft } else { manifests::import(&objects, selection)?.draft };
    if !draft.file.steps.is_empty() || !draft.file.volumes.is_empty() {
        notes.extend((!events.is_empty()).then(|| format!("there is no CSI volume in {read}")));
        return Ok(Import { plan: Plan::of_draft(draft), errors: None, notes });
    }
    let mut lines = vec![format!("read {read}, and {} other object(s)", objects.len())];
    if !selection.is_empty() {
        let wanted = selection
            .pods
            .iter()
            .map(|it| format!("the pod {it}"))
            .chain(selection.volumes.iter().map(|it| format!("the volume {it}")));
        lines.push(format!("looked for {}", wanted.format(" and ")));
        lines.extend((!unselected.is_empty()).then(|| format!("among those with CSI volumes are: {unselected}")));
    }
    lines.extend([
        "looked in logs for a kubelet's lines, as klog text or JSON, on CSI volumes and drivers".into(),
        "looked in events for FailedMount, FailedMapVolume, attaches, provisioning and resizes".into(),
        format!("looked in manifests for {}", manifests::KINDS),
    ]);
    Err(ImportError::Nothing(lines.into_iter().chain(notes).chain(draft.notes).collect()))
}
