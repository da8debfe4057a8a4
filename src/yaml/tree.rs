//! A file's structure with positions. It is built only when something must be pointed at.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use csilab_sim::Secrets;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

use super::Dialect;

/// The way from a file's root to one of its values: keys, and list indices as text.
#[derive(Clone, Debug, Default)]
pub(crate) enum Place {
    #[default]
    Root,
    Below(Arc<(Place, String)>),
    /// One that costs nothing to join, for a check that is expected to pass.
    Untracked,
}

impl Place {
    pub fn join(&self, step: impl ToString) -> Place {
        match self {
            Place::Untracked => Place::Untracked,
            _ => Place::Below(Arc::new((self.clone(), step.to_string()))),
        }
    }

    fn steps(&self) -> Vec<&String> {
        let Place::Below(link) = self else { return Vec::new() };
        let mut steps = link.0.steps();
        steps.push(&link.1);
        steps
    }
}

pub(super) struct Tree {
    root: Spanned<Element>,
    secrets: Secrets,
    /// Those of less than four bytes, which are masked only as whole words.
    short_secrets: BTreeSet<String>,
}

enum Element {
    Scalar(Option<String>),
    List(Vec<Spanned<Element>>),
    Map(Vec<(Spanned<String>, Spanned<Element>)>),
}

fn position<T>(item: &Spanned<T>) -> (usize, usize) {
    (item.referenced.line().max(1) as usize, item.referenced.column().max(1) as usize)
}

impl Tree {
    pub fn of(text: &str, dialect: Dialect) -> Option<Tree> {
        let (root, mut found): (Spanned<Element>, _) = (dialect.deserialize(text).ok()?, BTreeSet::new());
        find_secrets(&root, text, false, &mut found);
        let mut secrets = Secrets::default();
        found.iter().for_each(|value| secrets.add("", value));
        found.retain(|value| (1..4).contains(&value.len()));
        Some(Tree { root, secrets, short_secrets: found })
    }

    /// A shorthand has fewer levels than its long form, so this stops at the deepest that exists.
    fn find(&self, place: &Place) -> ((usize, usize), &Spanned<Element>) {
        let mut found = (position(&self.root), &self.root);
        for step in place.steps() {
            let next = match &found.1.value {
                Element::List(items) => {
                    step.parse().ok().and_then(|index: usize| items.get(index)).map(|item| (position(item), item))
                }
                Element::Map(entries) => entries.iter().find(|(key, _)| key.value == *step).map(|(key, value)| {
                    let is_plain = matches!(value.value, Element::Scalar(Some(_)));
                    (if is_plain { position(value) } else { position(key) }, value)
                }),
                Element::Scalar(_) => None,
            };
            let Some(next) = next else { break };
            found = next;
        }
        found
    }

    /// The number under the top-level key `version`.
    pub fn version(&self) -> Option<u64> {
        let Element::Map(entries) = &self.root.value else { return None };
        let Element::Scalar(text) = &entries.iter().find(|(key, _)| key.value == "version")?.1.value else {
            return None;
        };
        text.as_ref()?.parse().ok()
    }

    pub fn start_of(&self, place: &Place) -> (usize, usize) {
        self.find(place).0
    }

    pub fn last_line_of(&self, place: &Place) -> usize {
        let (start, node) = self.find(place);
        node.value.last_line().max(start.0)
    }

    pub fn mask_secrets(&self, text: &str) -> String {
        self.short_secrets.iter().fold(self.secrets.mask(text, &[]), |text, secret| {
            let (mut masked, mut rest) = (String::new(), text.as_str());
            while let Some((before, after)) = rest.split_once(secret) {
                let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
                masked += before;
                masked += if is_word { "***" } else { secret };
                rest = after;
            }
            masked + rest
        })
    }
}

impl Element {
    fn last_line(&self) -> usize {
        let end = |item: &Spanned<Element>| item.value.last_line().max(position(item).0);
        match self {
            Element::Scalar(_) => 0,
            Element::List(items) => items.last().map_or(0, end),
            Element::Map(entries) => entries.last().map_or(0, |(_, value)| end(value)),
        }
    }
}

/// Each as it is meant, and as it is written in `source`, which may fold it over lines or double its quotes.
fn find_secrets(element: &Spanned<Element>, source: &str, inside: bool, found: &mut BTreeSet<String>) {
    match &element.value {
        Element::Scalar(Some(text)) if inside => {
            let span = element.defined.span();
            let bytes = span.byte_offset().zip(span.byte_len()).map(|(at, length)| at as usize..(at + length) as usize);
            let written = bytes.and_then(|bytes| source.get(bytes)).unwrap_or_default().trim_matches(['"', '\'']);
            found.extend(
                [text, written]
                    .into_iter()
                    .flat_map(|text| text.lines().map(str::trim).chain([text]))
                    .map(String::from),
            );
        }
        Element::Scalar(_) => {}
        Element::List(items) => items.iter().for_each(|item| find_secrets(item, source, inside, found)),
        Element::Map(entries) => {
            for (Spanned { value: key, .. }, value) in entries {
                // Near misses count, since a misspelt key is a likely reason for being here.
                let name = key.split([':', '\u{a0}']).next().unwrap_or_default();
                let is_near = |known: &&str| name.len() < 20 && strsim::damerau_levenshtein(known, name) <= 2;
                let holds_secrets = ["secrets", "createSecret"].iter().any(is_near);
                let is_label = key == "name" && entries.iter().any(|(other, _)| other.value == "data");
                // Without a space after its colon, or with a comma in it, a value ends up in a key.
                match key.split_once([':', '=', ' ']) {
                    Some((_, value)) if inside || holds_secrets => _ = found.insert(value.trim().into()),
                    None if inside && matches!(value.value, Element::Scalar(None)) => _ = found.insert(key.clone()),
                    _ => {}
                }
                find_secrets(value, source, (inside && !is_label) || holds_secrets, found);
            }
        }
    }
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Element, D::Error> {
        struct Visitor;

        macro_rules! scalars {
            ($($method:ident: $type:ty),*) => {
                $(fn $method<E>(self, value: $type) -> Result<Element, E> {
                    Ok(Element::Scalar(Some(value.to_string())))
                })*
            };
        }

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Element;

            scalars!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("any value")
            }

            fn visit_unit<E>(self) -> Result<Element, E> {
                Ok(Element::Scalar(None))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Element, A::Error> {
                std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Element::List)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Element, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Element::Map)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
