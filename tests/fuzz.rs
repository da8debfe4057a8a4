//! Mutates the built-in scenarios, and plays what still parses. `CSILAB_FUZZ=N` tries N of them in place of a few.

use std::panic::catch_unwind;

use csilab::Scenario;
use csilab_sim::Rng;

use crate::support::{entries, in_memory};

const ODD_WORDS: &[&str] = &[
    "",
    "~",
    "0",
    "-1",
    "1e99",
    ".nan",
    "4294967295",
    "18446744073709551615",
    "true",
    "[]",
    "{}",
    "[[",
    "*a",
    "&a",
    "!!binary",
    "<<",
    "..",
    ".",
    "/",
    "a/b",
    "\"\\0\"",
    "\"\\e%s\"",
    "é",
    "\u{feff}",
    "\r",
    "\t",
    "\n",
    "7Ei",
    "0s",
    "always",
    "${x}",
    "'${'",
    "#",
    "---",
];

/// Words and the punctuation between them.
fn tokens(text: &str) -> Vec<&str> {
    let words = text.split_inclusive([' ', '\n', ',', ':', '{', '}', '[', ']']);
    words
        .flat_map(|word| <[&str; 2]>::from(word.split_at(word.char_indices().last().map_or(0, |(at, _)| at))))
        .filter(|t| !t.is_empty())
        .collect()
}

fn mutate(corpus: &[String], rng: &mut Rng) -> String {
    let mut index = |length: usize| rng.pick(0..=length as u64 - 1) as usize;
    let mut text = corpus[index(corpus.len())].clone();
    for _ in 0..=index(3) {
        let donor = &corpus[index(corpus.len())];
        let by_line = index(2) == 0;
        let [mut own, theirs] =
            [&text, donor].map(|text| if by_line { text.split_inclusive('\n').collect() } else { tokens(text) });
        let (at, other) = (index(own.len()), index(own.len()));
        match index(5) {
            0 => own.swap(at, other),
            1 => own.insert(at, own[other]),
            2 => own.insert(at, theirs[index(theirs.len())]),
            3 if !by_line => own[at] = ODD_WORDS[index(ODD_WORDS.len())],
            _ => own[at] = if by_line { "\n" } else { own[other] },
        }
        text = own.concat();
    }
    text
}

#[test]
fn no_scenario_and_no_fault_rule_causes_a_panic() {
    let files = entries("scenarios").into_iter().flat_map(entries);
    let corpus: Vec<String> = files.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let (cases, mut played) = (std::env::var("CSILAB_FUZZ").map_or(600, |count| count.parse().unwrap()), 0);
    for seed in 1..=cases {
        let text = mutate(&corpus, &mut Rng::new(seed, "fuzz"));
        let tried = catch_unwind(|| match Scenario::from_yaml("fuzz", &text) {
            Ok(scenario) => in_memory()
                .seed(seed % 3)
                .run(&scenario)
                .is_ok_and(|outcome| !(outcome.to_string() + &outcome.timeline()).is_empty()),
            Err(error) => {
                assert!(error.position().is_some(), "{error} has no place");
                false
            }
        });
        played += u64::from(tried.unwrap_or_else(|_| panic!("case {seed}:\n{text}")));
    }
    assert!(played > cases / 20, "only {played} of {cases} were scenarios");
}
