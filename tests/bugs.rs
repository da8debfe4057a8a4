//! Each bug switch brings back its symptom, and nothing else.

use csilab::trace::Record;
use csilab::{Bug, Invariant, Lab};

use crate::support::{builtin, in_memory, library, trace_of};

#[test]
fn each_scenario_passes_as_it_is_and_shows_upstreams_symptom_under_its_switch() {
    let symptoms = [
        "MountVolume.SetUp failed: mount failed",
        "vol_data.json is Present",
        "MountVolume.WaitForAttach failed",
        "directory not empty",
        "NodeStageVolume for volume data was sent without the secret login",
        "UnmountVolume.NewUnmounter failed for <data>: driver name mock.csilab.test not found",
        "is not mounted",
        "the kubelet waits for it to be attached",
        "no-leaked-mounts",
        "volume data is published without having been staged",
        "volume data is detached while it is still staged",
        "volume data is detached while it is still staged",
        "volume data is published without having been staged",
        "mapPath is empty",
    ];
    assert_eq!(symptoms.len(), Bug::ALL.len());
    for (bug, symptom) in Bug::ALL.iter().zip(symptoms) {
        let scenario = builtin(bug.name());
        let (fixed, broken) = (in_memory().run(&scenario).unwrap(), in_memory().bug(*bug).run(&scenario).unwrap());
        assert!(fixed.passed() && fixed.violations().is_empty(), "{fixed}");
        assert!(!broken.passed() && broken.to_string().contains(symptom), "{broken}");
    }
}

#[test]
fn the_matching_recordings_fail_under_their_switch() {
    for (name, bug, invariant) in [
        ("local-device", Bug::NoDeviceMountWithoutAttach, None),
        ("no-stage", Bug::LeftoverVolumeMetadata, Some(Invariant::NoLeftoverFiles)),
        ("attach-error", Bug::AttachErrorSwallowed, Some(Invariant::NoFalseSuccess)),
        ("publish-error-cleanup-fails", Bug::CleanupErrorMasksRpcError, Some(Invariant::ErrorReported)),
        ("missing-secrets", Bug::MissingSecretIgnored, Some(Invariant::NoFalseSuccess)),
        ("restart-force-deleted-late-driver", Bug::EagerCsiClient, Some(Invariant::NoLeakedMounts)),
        ("restart-force-deleted-late-driver", Bug::ReconstructWrongPath, Some(Invariant::NoLeakedMounts)),
    ] {
        assert!(in_memory().run(&builtin(name)).unwrap().passed());
        let broken = in_memory().bug(bug).run(&builtin(name)).unwrap();
        let blamed =
            |wanted| broken.violations().iter().any(|found| found.invariant == wanted && found.excuse.is_none());
        assert!(!broken.passed() && invariant.is_none_or(blamed), "{bug}: {broken}");
    }
}

/// Which mounts stay after a pod is force-deleted while the kubelet is down.
fn leaks(bugs: &[Bug], registers_late: bool) -> Vec<&'static str> {
    let runner = bugs.iter().fold(in_memory().invariants(false), |runner, bug| runner.bug(*bug));
    let mut lab = Lab::with(runner, "volumes: {data: {}}").unwrap();
    let late = |step| if registers_late { step } else { "sleep: 0s" };
    for step in [
        "createPod: {name: web, volumes: [{name: data, subPath: logs}]}",
        "await: {pod: web, is: Running}",
        "stopKubelet",
        late("unregisterDriver"),
        "deletePod: {name: web, force: true}",
        "startKubelet",
        "sleep: 10s",
        late("registerDriver"),
        "sleep: 10m",
        "inspect: end",
    ] {
        lab.step(step).unwrap();
    }
    let outcome = lab.finish().unwrap();
    let paths = outcome
        .trace()
        .find_map(|entry| if let Record::Inspect { paths, .. } = &entry.record { Some(paths) } else { None });
    let is_mounted =
        |suffix| paths.unwrap().iter().any(|(path, what)| path.ends_with(suffix) && what.starts_with("mount"));
    let kinds = [("subPath", "/main/0"), ("publish", "/mount"), ("staging", "/globalmount")];
    kinds.into_iter().filter(|(_, suffix)| is_mounted(*suffix)).map(|(kind, _)| kind).collect()
}

#[test]
fn the_two_reconstruction_bugs_leak_what_upstreams_code_implies() {
    use Bug::{EagerCsiClient, ReconstructWrongPath};
    let table: [(&[Bug], &[&str], &[&str]); 4] = [
        (&[EagerCsiClient, ReconstructWrongPath], &["subPath", "publish", "staging"], &["staging"]),
        (&[ReconstructWrongPath], &["publish", "staging"], &["staging"]),
        (&[EagerCsiClient], &["subPath", "publish", "staging"], &[]),
        (&[], &[], &[]),
    ];
    for (bugs, late, early) in table {
        assert_eq!((leaks(bugs, true), leaks(bugs, false)), (late.to_vec(), early.to_vec()), "{bugs:?}");
    }
}

#[test]
fn a_switch_changes_nothing_where_its_bug_is_not_met() {
    let quiet = [
        "lifecycle",
        "request-fields",
        "block-lifecycle",
        "shared-across-nodes",
        "inline-volume",
        "unstage-after-stage",
    ];
    for scenario in quiet.map(builtin) {
        let plain = trace_of(&in_memory().run(&scenario).unwrap());
        for bug in Bug::ALL {
            assert!(
                plain == trace_of(&in_memory().bug(*bug).run(&scenario).unwrap()),
                "{bug} changes {}",
                scenario.name()
            );
        }
    }
    for bug in Bug::ALL {
        let outcome = in_memory().bug(*bug).run(&builtin("restart-keeps-running-pod")).unwrap();
        assert!(outcome.passed(), "{bug}: {outcome}");
    }
}

#[test]
fn every_built_in_scenario_has_a_description_and_a_name_of_its_own() {
    let library = library();
    let names: std::collections::BTreeSet<&str> = library.iter().map(|scenario| scenario.name()).collect();
    assert_eq!(names.len(), library.len());
    assert!(
        library
            .iter()
            .all(|scenario| scenario.description().is_some_and(|text| text.ends_with('.') && !text.contains('\n')))
    );
}
