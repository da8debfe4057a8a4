//! `csilab import` on logs and events. `docs/import.md` describes the round trip and its corpus.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use csilab::trace::Record;
use csilab::{Deny, Method, Outcome, Scenario};
use serde_json::json;

use crate::support::{Finished, csilab, in_memory};

const PV: &str = "pvc-0f3c6a52-9b1e-4d77-8c20-5e4b7a9d1c36";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import/logs").join(name)
}

fn busy_node() -> String {
    fs::read_to_string(fixture("busy-node.log")).unwrap()
}

fn import_files(arguments: &[&str]) -> Finished {
    Finished::of(csilab().current_dir(fixture("")).arg("import").args(arguments))
}

fn import(input: impl AsRef<[u8]>, arguments: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    Finished::of(csilab().args(["import", "-"]).args(arguments).stdin(file.reopen().unwrap()))
}

fn without_comments(imported: &Finished) -> Vec<&str> {
    imported.assert(0, &[]);
    imported.stdout.lines().filter(|line| !line.trim_start().starts_with('#')).collect()
}

/// It must run as it stands, with every rule firing.
#[track_caller]
fn played(imported: &Finished) -> Outcome {
    imported.assert(0, &["played on the emulator: PASS"]);
    let outcome =
        in_memory().deny(Deny::Unused).run(&Scenario::from_yaml("imported", &imported.stdout).unwrap()).unwrap();
    assert!(outcome.passed(), "{outcome}\n{}", imported.stdout);
    outcome
}

/// For each volume, its node calls on the first node before settling, as `Stage OK, Publish Internal`.
fn node_calls(outcome: &Outcome) -> BTreeMap<String, String> {
    use Method::*;
    let records =
        Vec::from_iter(outcome.trace().map(|entry| &entry.record).take_while(|it| !matches!(it, Record::Settle)));
    let (mut names, mut calls) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for record in &records {
        match record {
            Record::Volume { name, handle, .. } => _ = names.insert(handle.clone(), name.clone()),
            Record::Call(call) if call.node == "node-1" => {
                if ![NodeStageVolume, NodePublishVolume, NodeUnpublishVolume, NodeUnstageVolume, NodeExpandVolume]
                    .contains(&call.method)
                {
                    continue;
                }
                let code = records.iter().find_map(|it| match it {
                    Record::Reply(reply) if reply.call.id == call.id => Some(reply.code.name()),
                    _ => None,
                });
                let request = json!(call.request);
                let inline = || request["target_path"].as_str().unwrap().rsplit('/').nth(1).unwrap().to_owned();
                let method = call.method.to_string().replace("Node", "").replace("Volume", "");
                let name = names.get(&call.volume).cloned().unwrap_or_else(inline);
                calls.entry(name).or_default().push(format!("{method} {}", code.unwrap_or("unanswered")));
            }
            _ => {}
        }
    }
    calls.into_iter().map(|(volume, calls)| (volume, calls.join(", "))).collect()
}

/// A run in the corpus is `== NAME`, a line `-- HANDLE: CALLS` for each volume in its trace, and then its log.
/// Each line of that has in front of it the verbosity from which the kubelet writes it.
fn round_trip_misses(corpus: &str, verbosity: u8) -> Vec<String> {
    let corpus = fs::read_to_string(fixture("round-trip").join(corpus)).unwrap();
    let agrees = |run: &&str| {
        let (wanted, log): (Vec<_>, Vec<_>) = run.lines().skip(1).partition(|line| line.starts_with("-- "));
        let log = log.iter().filter(|line| line[..1].parse::<u8>().unwrap() <= verbosity);
        let imported = import(String::from_iter(log.map(|line| format!("{}\n", &line[2..]))), &[]);
        let Ok(scenario) = Scenario::from_yaml("imported", &imported.stdout) else { return false };
        let outcome = in_memory().invariants(false).run(&scenario).unwrap();
        // A volume's comment ends in its handle.
        let flat = imported.stdout.replace("\n  # ", " ");
        let wanted = wanted.iter().map(|line| line[3..].split_once(": ").unwrap()).map(|(handle, calls)| {
            let name = flat.split_once(&format!("handle {handle}\n  ")).and_then(|(_, rest)| rest.split(':').next());
            (name.unwrap_or(handle).to_owned(), calls.to_owned())
        });
        outcome.passed() && node_calls(&outcome) == wanted.collect()
    };
    corpus.split("== ").skip(1).filter(|run| !agrees(run)).map(|run| run.lines().next().unwrap().into()).collect()
}

/// Gives their number.
#[track_caller]
fn assert_misses_are_as_listed(corpus: &str, verbosity: u8) -> usize {
    let misses = round_trip_misses(corpus, verbosity);
    let line = format!("{corpus} at verbosity {verbosity}: [{}]\n", misses.join(", "));
    assert!(fs::read_to_string(fixture("round-trip/misses.txt")).unwrap().contains(&line), "misses.txt lacks {line}");
    misses.len()
}

#[test]
fn the_round_trip_holds_for_four_in_five_on_1_29() {
    assert!(assert_misses_are_as_listed("1.29.txt", 4) <= 10);
}

#[test]
fn the_round_trip_holds_for_four_in_five_on_1_34() {
    assert!(assert_misses_are_as_listed("1.34.txt", 4) <= 10);
}

#[test]
fn the_round_trip_holds_for_real_logs_in_json_and_at_verbosity_0() {
    assert_misses_are_as_listed("formats.txt", 4);
}

#[test]
#[ignore = "it plays the whole corpus twice more"]
fn the_round_trip_at_lower_verbosities_is_as_documented() {
    for (corpus, verbosity) in [("1.29.txt", 2), ("1.34.txt", 2), ("1.29.txt", 0), ("1.34.txt", 0)] {
        assert_misses_are_as_listed(corpus, verbosity);
    }
}

#[test]
fn a_busy_nodes_log_at_the_default_verbosity_is_replayed() {
    let imported = import_files(&["busy-node.log"]);
    imported.assert(
        0,
        &["3 of 3 error(s) came back", "kubernetes: \"1.33\"", "1 failure(s) of volumes that are not CSI's"],
    );
    let calls = node_calls(&played(&imported));
    assert_eq!(
        calls["shop/data"],
        "Stage Internal, Stage Internal, Stage OK, Publish OK, Unpublish OK, Unstage Aborted, Unstage OK"
    );
    assert_eq!(calls["blog/media-share"], "Stage Unauthenticated, Stage OK, Publish OK, Stage OK, Publish OK");
    // The year ends in the first of these gaps.
    imported.assert(0, &["sleep: 25.1s", "sleep: 28.9s\n  # busy-node.log:24: the kubelet starts"]);
    let steps: Vec<&str> = imported.stdout.split_once("steps:\n").unwrap().1.split("\n  - ").collect();
    assert!(steps[..steps.len() - 1].iter().all(|before| before.contains("busy-node.log:")), "{}", imported.stdout);
}

#[test]
fn every_wrapping_of_a_log_gives_the_same_scenario() {
    let (log, wanted) = (busy_node(), import_files(&["busy-node.log"]));
    let wrappings: [fn(&str) -> String; 9] = [
        |line| line.replace(" for ", "\u{a0}for\u{a0}"),
        |line| line.into(),
        |line| format!("2025-12-31T23:59:40+0100 worker-2 k3s[1187]: {line}\r"),
        |line| format!("[ 5201.901234] worker-2 kubelet[1187]: {line}"),
        |line| format!("2025-12-31T22:59:40.1Z stderr F {line}"),
        |line| json!({"_HOSTNAME": "worker-2", "_BOOT_ID": "b1", "MESSAGE": line}).to_string(),
        |line| format!("{{\n\t\"_PID\" : \"1187\",\n\t\"MESSAGE\" : {},\n\t\"PRIORITY\" : \"6\"\n}}", json!(line)),
        |line| json!({"log": format!("{line}\n"), "stream": "stderr"}).to_string(),
        |line| line.replace("volume", "\x1b[01;31m\x1b[Kvolume\x1b[m\x1b[K"),
    ];
    let huge = format!("\u{feff}kubernetes.io/csi/{}\n", "x".repeat(1 << 20));
    for wrap in wrappings {
        let lines = log.lines().map(|line| wrap(line.split_once("]: ").unwrap().1) + "\n");
        let imported = import(String::from_iter([huge.clone()].into_iter().chain(lines)), &[]);
        assert_eq!(without_comments(&imported), without_comments(&wanted), "{}", wrap("LINE"));
    }
    // Rotated files overlap, and are not always given in order.
    let (folder, lines) = (tempfile::tempdir().unwrap(), Vec::from_iter(log.split_inclusive('\n')));
    fs::write(folder.path().join("kubelet.log"), lines[15..].concat()).unwrap();
    fs::write(folder.path().join("kubelet.log.1"), lines[..20].concat()).unwrap();
    assert_eq!(without_comments(&import_files(&[folder.path().to_str().unwrap()])), without_comments(&wanted));
}

#[test]
fn journalds_mark_of_a_boot_makes_a_restart_a_reboot() {
    let start = "Jan 01 00:00:50 worker-2 kubelet[40233]: I0101 00:00:50.000000";
    let imported = import(busy_node().replace(start, &format!("-- Boot 7c1d --\n{start}")), &[]);
    assert!(without_comments(&imported).contains(&"  - reboot"), "{}", imported.stdout);
    played(&imported);
}

#[test]
fn a_pod_or_a_volume_picks_one_story() {
    let wanted = import_files(&["busy-node.log", "--pod", "shop/db-0"]);
    assert_eq!(Vec::from_iter(node_calls(&played(&wanted)).into_keys()), ["shop/data"]);
    assert!(!wanted.text.contains("smb.example.com") && !wanted.text.contains("blog"), "{}", wanted.text);
    for choice in [["--pod", "db-0"], ["--volume", PV], ["--volume", "vol-0a1b2c3d"], ["--volume", "data"]] {
        assert_eq!(import_files(&["busy-node.log", choice[0], choice[1]]).stdout, wanted.stdout, "{choice:?}");
    }
    import_files(&["busy-node.log", "--pod", "blog/db-0"]).assert(2, &["looked for the pod blog/db-0", "shop/db-0"]);
}

#[test]
fn events_alone_give_a_story_of_two_nodes() {
    let imported = import_files(&["events.yaml"]);
    imported.assert(0, &["2 of 2 error(s) came back", "name: shop/db-0, node: node-2", "error: ResourceExhausted"]);
    let calls = node_calls(&played(&imported));
    assert_eq!(
        calls[&format!("shop/{PV}")],
        "Stage Internal, Stage Internal, Stage OK, Publish OK, Unpublish OK, Unstage OK"
    );
}

#[test]
fn objects_keep_their_meaning_with_bare_carriage_returns_and_one_without_a_kind_is_named() {
    let events = fs::read_to_string(fixture("events.yaml")).unwrap();
    assert_eq!(without_comments(&import(events.replace('\n', "\r"), &[])), without_comments(&import(&events, &[])));
    import(events + "---\napiVersion: v1\nmetadata: {name: web}\n", &[])
        .assert(0, &["it lacks `kind` or `apiVersion`"]);
}

#[test]
fn a_multi_attach_error_implies_a_pod_on_another_node() {
    let event = |second: u32, reason: &str, message: &str| {
        let pod = json!({"kind": "Pod", "namespace": "default", "name": "new"});
        json!({"reason": reason, "message": message, "involvedObject": pod, "firstTimestamp": format!("2025-03-01T10:00:{second:02}Z")})
    };
    let items = [
        event(0, "Scheduled", "Successfully assigned default/new to worker-1"),
        event(1, "FailedAttachVolume", "Multi-Attach error for volume \"pvc-1\" Volume is already used by pod(s) old"),
        event(40, "SuccessfulAttachVolume", "AttachVolume.Attach succeeded for volume \"pvc-1\" "),
        event(50, "Started", "Started container app"),
    ];
    let imported = import(json!({"apiVersion": "v1", "kind": "EventList", "items": items}).to_string(), &[]);
    imported.assert(
        0,
        &["1 of 1 error(s) came back", "name: old, node: node-", "deletePod: old", "{pod: new, is: Running}"],
    );
    played(&imported);
}

#[test]
fn manifests_give_the_set_up_and_a_log_and_events_one_story() {
    let imported = import_files(&["manifests.yaml", "events.yaml", "busy-node.log", "--pod", "db-0"]);
    imported.assert(0, &["3 of 3 error(s) came back", "podInfoOnMount: true", "class: fast", "fsGroup: 999"]);
    let calls = node_calls(&played(&imported));
    assert_eq!(
        calls["shop/data-db-0"],
        "Stage Internal, Stage Internal, Stage OK, Publish OK, Unpublish OK, Unstage Aborted, Unstage OK"
    );
    assert_eq!(
        ["- createPod", "- deletePod", "- createStatefulSet"].map(|step| imported.stdout.matches(step).count()),
        [2, 1, 0]
    );
}

/// A failed operation of the pod `web`, this many seconds into an hour.
fn failure(second: u32, backoff: &str, operation: &str, error: &str) -> String {
    let (time, unique) =
        (format!("10:{:02}:{:02}", second / 60 % 60, second % 60), "kubernetes.io/csi/disk.example.com^vol-1");
    format!(
        "E0301 {time}.000000 7 nestedpendingoperations.go:348] Operation for \"{{volumeName:{unique} podName: nodeName:}}\" \
         failed. No retries permitted until 2025-03-01 {time} +0000 UTC m=+9.1 (durationBeforeRetry {backoff}). Error: \
         {operation} for volume \"data\" (UniqueName: \"{unique}\") pod \"web\" (UID: \"u-1\") : {error}\n"
    )
}

#[test]
fn an_excerpts_back_off_counts_the_failures_that_it_lacks() {
    let error = "rpc error: code = DeadlineExceeded desc = context deadline exceeded";
    let imported = import(failure(0, "2s", "MountVolume.SetUp failed", error), &[]);
    imported.assert(0, &["times: 3, when: after, delay: 2m1s", "1 of 1 error(s) came back"]);
    played(&imported);
}

#[test]
fn what_is_missing_is_taken_away_by_a_step() {
    for (error, step) in [
        (
            "kubernetes.io/csi: attacher.MountDevice failed to create newCsiDriverClient: driver name disk.example.com not found in the list of registered CSI drivers",
            "registered: false",
        ),
        (
            "rpc error: code = Unavailable desc = connection error: desc = \"transport: Error while dialing: dial unix /csi.sock: connect: connection refused\"",
            "- stopDriver",
        ),
        (
            "fetching NodeStageSecretRef vault/login failed: kubernetes.io/csi: failed to find the secret login in the namespace vault with error: secrets \"login\" not found",
            "deleteSecret: vault/login",
        ),
        (
            "kubernetes.io/csi: attacher.MountDevice failed to create dir \"/k/globalmount\":  mkdir /k/globalmount: no space left on device",
            "errno: ENOSPC",
        ),
    ] {
        let imported = import(failure(0, "500ms", "MountVolume.MountDevice failed", error), &[]);
        imported.assert(0, &[step, "1 of 1 error(s) came back"]);
        played(&imported);
    }
}

#[test]
fn no_cause_is_invented() {
    let error = "the device mount path \"/k/globalmount\" is still mounted by other references [/mnt/x]";
    let imported = import(failure(0, "500ms", "GetDeviceMountRefs check failed", error), &[]);
    imported.assert(
        0,
        &[
            "0 of 1 error(s) came back",
            "did not come back: <stdin>:1: GetDeviceMountRefs",
            "is unknown",
            "csilab explore imported.yaml --sweep",
        ],
    );
    assert!(!imported.stdout.contains("tamper") && !imported.stdout.contains("ault:"), "{}", imported.stdout);
    played(&imported);
}

#[test]
fn what_looks_like_a_secret_is_not_copied() {
    let secrets = [
        "-o user=a,password=HIDDEN,vers=3",
        "Authorization: Bearer HIDDEN",
        "https://user:HIDDEN@example.com/x",
        "--secret-key HIDDEN",
        "{\"accessKey\": \"two HIDDEN\"}",
        "secrets:map[a:HIDDEN b:HIDDEN]",
        "url?sv=1&sig=HIDDEN",
        "bad token 'HIDDEN'",
        "eyJhbGciOiJIUzI1NiJ9.HIDDEN.c2ln",
    ];
    let codes = ["Internal", "NotFound"].iter().cycle();
    let log = secrets.iter().zip(codes).zip(0..).map(|((text, code), second)| {
        failure(
            second,
            "500ms",
            "MountVolume.SetUp failed",
            &format!("rpc error: code = {code} desc = refused: {text} (end)"),
        )
    });
    let imported = import(String::from_iter(log), &[]);
    imported.assert(0, &["user=a,password=***,vers=3 (end)", "user:***@example.com"]);
    assert!(!imported.text.contains("HIDDEN"), "{}", imported.text);
}

#[test]
fn input_with_nothing_to_import_says_what_was_looked_for() {
    let others = String::from_iter(busy_node().split_inclusive('\n').filter(|line| !line.contains("csi")));
    for input in ["", "Dear team,\nthe pod hangs.\n", &others, "apiVersion: v1\nkind: List\nitems: []\n"] {
        let imported = import(input, &[]);
        imported
            .assert(2, &["nothing to import", "looked in logs for", "looked in events for", "looked in manifests for"]);
        assert_eq!(imported.stdout, "");
    }
    import(b"\x1f\x8b\x08\0", &[]).assert(2, &["compressed with gzip", "zcat FILE | csilab import -"]);
    import_files(&["no-such.log"]).assert(2, &["no-such.log: cannot be read"]);
}

#[test]
fn a_flood_is_folded_and_too_many_failing_pods_are_refused() {
    let line = |second| failure(second, "500ms", "MountVolume.SetUp failed", "rpc error: code = Internal desc = no");
    let flood = import(String::from_iter((0..250).map(line)), &[]);
    flood.assert(0, &["times: 201", "left out: 49 line(s)"]);
    assert!(!flood.stdout.contains("delay"), "{}", flood.stdout);
    let crowd =
        (0..201).map(|pod| line(pod).replace("web", &format!("web-{pod}")).replace("-1\"", &format!("-n{pod}\"")));
    let crowd = String::from_iter(crowd);
    import(&crowd, &[]).assert(2, &["the limit of 200 pods", "--pod web-0"]);
    import(&crowd, &["--pod", "web-7"]).assert(0, &["1 of 1 error(s) came back"]);
}

#[test]
fn damaged_lines_give_a_scenario_or_a_refusal() {
    let log = busy_node();
    for (period, damage) in [(53, ""), (59, "é\""), (61, "9999999999999999999"), (67, "\n"), (71, "\\\0{")] {
        let lines = log.chars().enumerate().map(|(at, c)| if at % period == 0 { damage.into() } else { c.to_string() });
        let imported = import(String::from_iter(lines), &[]);
        match imported.status {
            Some(0) => _ = Scenario::from_yaml("imported", &imported.stdout).unwrap(),
            _ => imported.assert(2, &["nothing to import"]),
        }
    }
}
