//! A file's structure with positions. It is built only when something must be pointed at.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

/// The way from a file's root to one of its values: keys, and list indices as text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place(Vec<String>);

impl Place {
    pub fn join(&self, step: impl ToString) -> Place {
        Place(self.0.iter().cloned().chain([step.to_string()]).collect())
    }
}

pub(super) struct Tree {
    root: Spanned<Element>,
    secrets: Vec<String>,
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
    pub fn of(text: &str) -> Option<Tree> {
        let mut tree = Tree { root: super::deserialize(text).ok()?, secrets: Vec::new() };
        tree.root.value.find_secrets(false, &mut tree.secrets);
        tree.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Some(tree)
    }

    /// A shorthand has fewer levels than its long form, so this stops at the deepest that exists.
    fn find(&self, place: &Place) -> ((usize, usize), &Spanned<Element>) {
        let mut found = (position(&self.root), &self.root);
        for step in &place.0 {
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

    /// Masks each secret wherever it stands as a whole word.
    pub fn mask_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text: String, secret| {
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

    fn find_secrets(&self, inside: bool, found: &mut Vec<String>) {
        match self {
            Element::Scalar(Some(text)) if inside => {
                found.extend(text.lines().filter(|line| !line.is_empty()).map(String::from))
            }
            Element::Scalar(_) => {}
            Element::List(items) => items.iter().for_each(|item| item.value.find_secrets(inside, found)),
            Element::Map(entries) => {
                for (Spanned { value: key, .. }, value) in entries {
                    // Near misses count, since a misspelt key is a likely reason for being here.
                    let holds_secrets =
                        ["secrets", "createSecret"].iter().any(|name| strsim::damerau_levenshtein(name, key) <= 2);
                    let is_label = key == "name" && entries.iter().any(|(other, _)| other.value == "data");
                    value.value.find_secrets((inside && !is_label) || holds_secrets, found);
                }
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
