//! The HTML timeline, as a file and in a real browser.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::support;
use crate::support::{Finished, csilab, program};

const HOSTILE: &str = "</script><img src=x onerror=document.title='owned'><!-- & {data}";

/// Runs in the page after it is drawn, and leaves what it saw in the document.
const VISITOR: &str = r#"<script>
const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
const click = (text) => {
  [...document.querySelectorAll("button")].find((button) => button.textContent.includes(text))?.click();
  return texts("footer")[0];
};
const luminance = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4)
  .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
const contrast = ({ color, backgroundColor }) =>
  Math.exp(Math.abs(Math.log(luminance(color) / luminance(backgroundColor))));
const boxes = [...document.querySelectorAll("button")].map((button) => button.getBoundingClientRect());
const seen = {
  lanes: texts(".label"), folds: texts(".fold"), faults: texts("button.fault"), violations: texts("button.violation"),
  runs: texts("option"), opening: texts("footer")[0], failed: click("Publish: "), unpublish: click("Unpublish"),
  title: document.title, images: document.images.length,
  overlaps: boxes.some((a) => boxes.some((b) => a !== b && a.top === b.top && a.left <= b.left && b.left < a.right - 1)),
  isDark: luminance(getComputedStyle(document.body).backgroundColor) < 0.2,
  contrast: Math.min(...[...document.querySelectorAll("body, button, .label, .mark")].map((e) => contrast(getComputedStyle(e)))),
};
document.documentElement.textContent = "SEEN" + encodeURIComponent(JSON.stringify(seen)).replaceAll("%", " ") + "SEEN";
</script>"#;

/// What a visitor sees of a page.
fn visit(page: &Path, dark: bool) -> Value {
    let profile = tempfile::tempdir().unwrap();
    let copy = profile.path().join("page.html");
    fs::write(&copy, fs::read_to_string(page).unwrap() + VISITOR).unwrap();
    let mut chromium = program("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!dark)));
    chromium.arg(format!("--user-data-dir={}", profile.path().display())).arg(&copy);
    let output = Finished::of(&mut chromium);
    output.assert(0, &[]);
    let mut pieces = output.stdout.split("SEEN").nth(1).expect("the page's scripts ran").split(' ');
    let mut bytes = Vec::from(pieces.next().unwrap());
    for piece in pieces {
        bytes.extend([u8::from_str_radix(&piece[..2], 16).unwrap()].iter().chain(&piece.as_bytes()[2..]));
    }
    serde_json::from_slice(&bytes).unwrap()
}

#[track_caller]
fn assert_has(seen: &Value, key: &str, parts: &[&str]) {
    let text = seen[key].as_str().map_or_else(|| seen[key].to_string(), String::from);
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in {key}: {text}"));
}

fn csilab_in(directory: &Path, arguments: &str) -> Finished {
    Finished::of(csilab().args(arguments.split(' ')).current_dir(directory))
}

/// A directory with `race.html`: a failed run that has a secret, and markup in a message.
fn page_of_a_race() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let scenario = format!(
        "bugs: [reconstruct-wrong-path]
secrets: {{creds: {{token: open-sesame}}}}
volumes: {{data: {{nodePublishSecret: creds}}}}
steps:
  - fault: {{call: NodePublishVolume, error: Internal, message: \"{HOSTILE}\"}}
  - createPod: {{name: web, volumes: [data]}}
  - sleep: 3h
  - stopKubelet
  - deletePod: {{name: web, force: true}}
  - sleep: 1s"
    );
    fs::write(directory.path().join("race.yaml"), scenario).unwrap();
    csilab_in(directory.path(), "run race.yaml --html race.html").assert(1, &[]);
    directory
}

#[test]
fn a_page_holds_no_secret_no_address_and_no_markup_from_a_message() {
    let text = fs::read_to_string(page_of_a_race().path().join("race.html")).unwrap();
    assert!(text.contains("img src=x") && text.contains(r#""token":"***""#));
    assert!(!["<img", "open-sesame", "http://", "https://"].iter().any(|part| text.contains(part)));
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_the_run_in_light_and_dark_and_a_message_stays_text() {
    let directory = page_of_a_race();
    for dark in [false, true] {
        let seen = visit(&directory.path().join("race.html"), dark);
        assert_has(&seen, "lanes", &["steps", "invariants", "pod web", "node-1 kubelet", "data calls", "data mounts"]);
        assert_has(&seen, "folds", &["+3h"]);
        assert_has(&seen, "faults", &["⚡ Publish: Internal", "4 stopKubelet", "down"]);
        assert_has(&seen, "violations", &["no-leaked-mounts"]);
        assert_has(&seen, "opening", &["call-order broke", "detached while it is still"]);
        assert_has(
            &seen,
            "failed",
            &[HOSTILE, "\"target_path\"", "\"token\": \"***\"", "moment: 1", "<data>/globalmount"],
        );
        assert_eq!((&seen["title"], &seen["images"]), (&"race · csilab".into(), &0.into()));
        assert!(
            seen["isDark"] == dark && seen["overlaps"] == false && seen["contrast"].as_f64() >= Some(4.5),
            "{seen}"
        );
    }
}

/// A directory with `t.html`, from a trace of two runs, and `page.html`, from a real cluster's recording.
fn pages_of_traces() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    csilab_in(directory.path(), "run lifecycle no-stage --bug leftover-volume-metadata --trace t.jsonl").assert(1, &[]);
    csilab_in(directory.path(), "report t.jsonl").assert(0, &["wrote t.html"]);
    fs::write(directory.path().join("real.jsonl"), include_str!("recordings/publish-final-error.jsonl")).unwrap();
    csilab_in(directory.path(), "report real.jsonl --html page.html").assert(0, &[]);
    directory
}

#[test]
fn report_draws_a_trace_of_several_runs_and_a_real_recording() {
    let directory = pages_of_traces();
    let [several, real] = ["t.html", "page.html"].map(|name| fs::read_to_string(directory.path().join(name)).unwrap());
    assert!(several.contains(r#""name":"lifecycle""#) && several.contains(r#""name":"no-stage""#));
    assert!(real.contains(r#""volume_id":"vol-data""#));
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_a_trace_of_several_runs_and_a_real_recording() {
    let directory = pages_of_traces();
    let seen = visit(&directory.path().join("t.html"), false);
    assert_has(&seen, "runs", &["PASS  lifecycle", "FAIL  no-stage"]);
    assert_has(&seen, "opening", &["no-leftover-files broke"]);
    assert_has(&seen, "unpublish", &["NodeUnpublishVolume on node-1", "pods/<web>/volumes"]);
    let seen = visit(&directory.path().join("page.html"), false);
    assert_has(&seen, "failed", &["NodePublishVolume on node-1", "\"volume_id\": \"vol-data\""]);
}

#[test]
fn report_refuses_what_is_no_trace() {
    let directory = tempfile::tempdir().unwrap();
    let end = "{\"t\":0,\"type\":\"end\"}\n";
    for (name, text, cause) in [
        ("a.jsonl", "\n", "a.jsonl: the file holds no trace record"),
        ("b.jsonl", &format!("{end}steps: []"), "line 2 is not JSON"),
        ("c.jsonl", "[1]", "line 1 is no trace record"),
        ("d.html", end, "would replace the trace"),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
        csilab_in(directory.path(), &format!("report {name}")).assert(2, &[cause]);
    }
    csilab_in(directory.path(), "report missing.jsonl").assert(2, &["missing.jsonl: cannot be read"]);
    csilab_in(directory.path(), "report .").assert(2, &["cannot be read"]);
    assert_eq!(support::entries(directory.path()).len(), 4);
}
