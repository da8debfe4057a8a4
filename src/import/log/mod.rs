//! Reads kubelet logs a line at a time, and keeps the few facts that are in them.

mod line;
mod message;
mod operation;

use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use csilab_proto::Method;

use self::line::{Line, Stamp};
use self::message::Meaning;
use super::fact::{At, Fact, Kind, Source};
use super::facts::Facts;
use super::input::Log;
use super::time::{Calendar, MILLISECOND, Time};
use crate::yaml::FileError;

/// The rest of a longer line is passed over.
const LONGEST_LINE: u64 = 64 << 10;
const ESCAPE: u8 = 0x1b;

pub(super) fn is_kubelets(text: &str) -> bool {
    Line::of(text).stamp.is_some()
}

pub(super) struct Reader {
    needles: AhoCorasick,
    /// One for all files, which may be the parts of a rotated log.
    calendar: Calendar,
    pub lines: u64,
}

/// What a file has said so far.
struct Progress {
    at: At,
    source: Source,
    /// Whether any line has had a header.
    is_formatted: bool,
    node: Option<Rc<str>>,
    process: Option<u32>,
    boot: Option<String>,
    /// The stages that were skipped. Those lines name no volume, but the next ones do.
    skipped: usize,
}

impl Reader {
    pub fn new() -> Reader {
        let needles = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(message::NEEDLES);
        Reader { needles: needles.expect("they are few and short"), calendar: Calendar::default(), lines: 0 }
    }

    pub fn read(&mut self, log: Log, facts: &mut Facts<'_>) -> Result<(), FileError> {
        let at = At { time: 0, file: log.origin.as_str().into(), line: 0 };
        let file = at.file.clone();
        let unreadable = |error| FileError::about(&*file, format!("cannot be read: {error}"));
        let mut input = BufReader::with_capacity(1 << 18, log.open().map_err(unreadable)?);
        let mut progress = Progress {
            at,
            source: Source::Text,
            is_formatted: false,
            node: None,
            process: None,
            boot: None,
            skipped: 0,
        };
        let (mut bytes, mut last) = (Vec::new(), Vec::new());
        while next_line(&mut input, &mut bytes).map_err(unreadable)? {
            progress.at.line += 1;
            if self.needles.is_match(&bytes) {
                self.take(String::from_utf8_lossy(&bytes).trim_end(), &mut progress, facts)?;
            }
            if bytes.len() > 2 {
                std::mem::swap(&mut bytes, &mut last);
            }
        }
        self.lines += progress.at.line;
        // A call that has no answer was open until now.
        let last = Line::of(&String::from_utf8_lossy(&last));
        if last.stamp.is_some() && progress.is_formatted && last.process == progress.process {
            self.advance(&last, &mut progress);
            facts.add(progress.fact(&Meaning::default(), Kind::LastLine))?;
        }
        facts.name_node(&file, progress.node);
        Ok(())
    }

    fn take(&mut self, text: &str, progress: &mut Progress, facts: &mut Facts<'_>) -> Result<(), FileError> {
        let line = Line::of(text);
        let mut meanings = message::meanings(&line);
        if meanings.is_empty() && line.stamp.is_none() && !progress.is_formatted {
            meanings.extend(message::of_printed_event(&line.message));
        } else if meanings.is_empty() {
            facts.others +=
                u64::from(line.message.contains("failed for volume") && !line.message.contains("kubernetes.io/csi/"));
            return Ok(());
        }
        self.advance(&line, progress);
        if line.boot.is_some()
            && std::mem::replace(&mut progress.boot, line.boot.clone()).is_some_and(|old| Some(old) != line.boot)
        {
            facts.add(progress.fact(&Meaning::default(), Kind::Booted))?;
        }
        for mut meaning in meanings {
            match (meaning.date, line.stamp) {
                (Some(date), Some(Stamp::Local(..))) => _ = facts.epoch.get_or_insert(date - progress.at.time),
                (Some(date), None) if progress.source == Source::Json => progress.at.time = date,
                (Some(date), None) => progress.at.time = date - *facts.epoch.get_or_insert(date - progress.at.time),
                _ => {}
            }
            progress.node = progress.node.take().or(meaning.node.take().map(Rc::from));
            for kind in std::mem::take(&mut meaning.kinds) {
                if kind == Kind::StageSkipped {
                    progress.skipped += 1;
                    continue;
                } else if progress.skipped > 0
                    && (meaning.volume.is_block || kind == Kind::Succeeded(Method::NodeStageVolume))
                {
                    progress.skipped -= 1;
                    facts.add(progress.fact(&meaning, Kind::StageSkipped))?;
                }
                facts.add(progress.fact(&meaning, kind))?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, line: &Line, progress: &mut Progress) {
        let (time, source): (Time, _) = match line.stamp {
            Some(Stamp::Local(date, of_day)) => (self.calendar.time(date, of_day), Source::Text),
            Some(Stamp::Epoch(time)) => (time, Source::Json),
            None => return progress.at.time += MILLISECOND,
        };
        (progress.at.time, progress.source, progress.process, progress.is_formatted) =
            (time, source, line.process, true);
        if let Some(host) = line.host.as_deref().filter(|host| progress.node.as_deref() != Some(host)) {
            progress.node = Some(host.into());
        }
    }
}

impl Progress {
    fn fact(&self, meaning: &Meaning, kind: Kind) -> Fact {
        let (pod, volume) = (meaning.pod.clone(), meaning.volume.clone());
        Fact {
            at: self.at.clone(),
            after_repeats: None,
            source: self.source,
            node: self.node.clone(),
            process: self.process,
            pod,
            volume,
            kind,
        }
    }
}

/// Without the colours that `grep` and `journalctl` add.
fn next_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', line)?;
    if line.last() != Some(&b'\n') && length > 0 {
        input.skip_until(b'\n')?;
    }
    // A log that has been through a browser or a chat has no-break spaces.
    if !line.is_ascii() {
        *line = String::from_utf8_lossy(line).replace('\u{a0}', " ").into_bytes();
    }
    if line.contains(&ESCAPE) {
        let mut inside = false;
        line.retain(|byte| {
            let is_kept = !inside && *byte != ESCAPE;
            inside = !is_kept && !byte.is_ascii_alphabetic();
            is_kept
        });
    }
    Ok(length > 0)
}
