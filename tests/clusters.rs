//! Several drivers, workloads and the scheduler: what no recording can show.

use csilab::{Blame, Invariant, Lab, Method, Scenario};

use crate::support::{Finished, csilab, in_memory, trace_of};

fn play(yaml: &str) -> csilab::Outcome {
    in_memory().run(&Scenario::from_yaml("test", yaml).unwrap()).unwrap()
}

#[track_caller]
fn assert_passes(yaml: &str) {
    let outcome = play(yaml);
    assert!(outcome.passed() && outcome.violations().is_empty(), "{outcome}");
}

const TWO_DRIVERS: &str = "drivers: {files.csilab.test: {stage: false, attachRequired: false}}
volumes: {disk: {}, share: {driver: files.csilab.test}}
";

#[test]
fn a_rule_and_a_count_keep_to_their_driver() {
    assert_passes(&format!(
        "{TWO_DRIVERS}steps:
  - fault: {{call: NodePublishVolume, driver: mock.csilab.test, error: Internal, times: 2}}
  - createPod: {{name: web, volumes: [disk, share]}}
  - await: {{pod: web, is: Running}}
  - expect: {{call: NodePublishVolume, driver: mock.csilab.test, exactly: 3}}
  - expect: {{call: NodePublishVolume, driver: files.csilab.test, exactly: 1}}
  - expect: {{call: NodeStageVolume, driver: files.csilab.test, exactly: 0}}
  - unregisterDriver: {{driver: files.csilab.test}}
  - never: {{registered: node-1, driver: files.csilab.test, for: 5s}}
  - expect: {{registered: node-1}}"
    ));
}

#[test]
fn a_further_driver_is_judged_too() {
    let outcome = play(&format!(
        "{TWO_DRIVERS}steps:
  - fault: {{call: NodePublishVolume, driver: files.csilab.test, reply: {{}}}}
  - createPod: {{name: web, volumes: [disk, share]}}
  - await: {{pod: web, is: Running}}"
    ));
    let first = &outcome.violations()[0];
    assert!(!outcome.passed() && first.blame == Blame::Driver && first.message.contains("share"), "{outcome}");
}

#[test]
fn a_trace_names_only_further_drivers_and_containers_and_reads_back() {
    let trace = trace_of(&play(&format!(
        "{TWO_DRIVERS}steps:
  - createPod: {{name: web, volumes: [share], containers: [{{name: main}}, {{name: logs, mounts: [share]}}]}}
  - await: {{pod: web, is: Ready}}"
    )));
    let entries = csilab::trace::read_json_lines(trace.as_bytes()).unwrap();
    let named = |name: fn(&csilab::trace::Entry) -> Option<&str>| Vec::from_iter(entries.iter().filter_map(name));
    assert_eq!(named(|entry| entry.driver()), ["files.csilab.test"]);
    assert_eq!(named(|entry| entry.container()), ["logs", "logs"]);
    assert_eq!(entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect::<String>(), trace);
}

#[test]
fn each_container_is_judged_on_what_it_was_given() {
    let outcome = play(
        "volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, reply: {}}
  - createPod: {name: web, volumes: [data], containers: [{name: idle}, {name: app, mounts: [data]}]}
  - await: {pod: web, is: Ready}",
    );
    assert!(!outcome.passed() && outcome.to_string().contains("the node's own disk"), "{outcome}");
}

#[test]
fn a_scheduled_pod_that_could_run_must() {
    // The mock refuses this class for good, so the pod still has no node when it is judged.
    let outcome = play(
        "classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
attributesClasses: {odd: {colour: red}}
steps:
  - createStatefulSet: {name: db, volumeClaimTemplates: {data: {class: late, attributesClass: odd}}}
  - await: {call: CreateVolume}",
    );
    assert!(outcome.violations().iter().any(|it| it.invariant == Invariant::Converges), "{outcome}");
}

#[test]
fn a_pod_that_no_node_can_take_is_no_violation() {
    assert_passes(
        "driver: {maxVolumesPerNode: 1}
volumes: {single: {accessMode: ReadWriteOncePod}}
steps:
  - createDeployment: {name: web, replicas: 2, template: {volumes: [single]}}
  - createStatefulSet: {name: db, volumeClaimTemplates: {data: {}}}
  - createPod: {name: picky, scheduled: true, nodeSelector: {kubernetes.io/hostname: elsewhere}}
  - await: {workload: web, ready: 1}
  - await: {event: FailedScheduling, pod: db-0, contains: exceed max volume count}
  - expect: {event: FailedScheduling, pod: web-2, contains: ReadWriteOncePod}",
    );
}

#[test]
fn a_rolling_update_keeps_within_its_surge_and_its_unavailability() {
    for seed in 0..10 {
        let yaml = "nodes: [a, b]
steps:
  - createDeployment: {name: web, replicas: 4, maxSurge: 1, maxUnavailable: 1, template: {}}
  - await: {workload: web, is: Ready}
  - rollOut: web
  - never: {workload: web, ready: 2, for: 1m}
  - expect: {workload: web, is: Ready}
  - expect: {pod: web-8, is: Ready}
  - expect: {pod: web-9, is: Gone}";
        assert_passes(&format!("seed: {seed}\n{yaml}"));
    }
}

#[test]
fn nothing_is_evicted_while_every_node_is_lost() {
    assert_passes(
        "steps:
  - createDeployment: {name: web, template: {}}
  - await: {workload: web, is: Ready}
  - stopKubelet
  - never: {pod: web-1, is: Terminating, for: 20m}",
    );
}

#[test]
fn slow_containers_outlast_settling_without_blame() {
    assert_passes(
        "volumes: {data: {}}
steps:
  - createPod:
      name: web
      terminationGracePeriodSeconds: 7200
      volumes: [data]
      initContainers: [{name: restore, mounts: [data], runsFor: 3h}]
      containers: [{name: app, mounts: [data], ignoresSigterm: true}]",
    );
}

#[test]
fn a_lab_can_add_a_workload_later() {
    let mut lab = Lab::with(in_memory(), "").unwrap();
    lab.step("createStatefulSet: {name: db, replicas: 2, volumeClaimTemplates: {data: {}}}").unwrap();
    lab.await_running("db-1").unwrap().step("scale: {name: db, replicas: 0}").unwrap().await_gone("db-0").unwrap();
    assert_eq!(lab.calls(Method::CreateVolume).len(), 2);
    lab.finish().unwrap();
}

#[test]
fn a_mistake_in_the_new_keys_is_named() {
    for (yaml, message) in [
        ("steps: [{stopDriver: {driver: nfs}}]", "there is no driver `nfs`"),
        ("drivers: {mock.csilab.test: {}}\nsteps: []", "this is the first driver"),
        ("volumes: {data: {}}\nsteps: [{createPod: {name: shop/web, volumes: [data]}}]", "no volume `shop/data`"),
        ("steps: [{createPod: {name: a, containers: [{name: b, mounts: [c]}]}}]", "no volume in the pod named `c`"),
        ("steps: [{createPod: {name: a, node: node-1, scheduled: true}}]", "not both"),
        ("steps: [{createPod: {name: a}}, {restartContainer: {name: a, container: b}}]", "no container in the pod"),
        ("steps: [{createDeployment: {name: web, template: {}}}, {deletePod: web-0}]", "did you mean `web-1`"),
        ("steps: [{createDeployment: {name: web, replicas: 501, template: {}}}]", "at most 500 replicas"),
        ("steps: [{rollOut: db}, {createStatefulSet: {name: db}}]", "only by a later step"),
        ("volumes: {a: {share: x}}\nsteps: []", "`share` goes with `handle`"),
        ("drivers: {b: {}}\nvolumes: {x: {handle: h}, y: {handle: h, driver: b}}\nsteps: []", "with another driver"),
    ] {
        let error = Scenario::from_yaml("test", yaml).unwrap_err().to_string();
        assert!(error.contains(message), "{yaml}\n{error}");
    }
}

#[test]
fn a_real_driver_takes_the_place_of_the_one_that_has_its_name() {
    let directory = tempfile::tempdir().unwrap();
    let steps = "steps:
  - stopDriver
  - createStatefulSet: {name: shop/db, volumeClaimTemplates: {data: {driver: files.csilab.test}}}
  - createPod: {name: web, volumes: [disk, share]}
  - await: {workload: shop/db, is: Ready}
  - expect: {pod: web, is: Pending}
  - startDriver
  - await: {pod: web, is: Running}";
    std::fs::write(directory.path().join("two.yaml"), TWO_DRIVERS.replace("stage: false, ", "") + steps).unwrap();
    let command = format!(
        "{} serve --mounts kernel --name files.csilab.test --endpoint {{endpoint}}",
        env!("CARGO_BIN_EXE_csilab")
    );
    let arguments = ["run", "two.yaml", "--trace", "trace.jsonl", "--driver-cmd", &command];
    Finished::of(csilab().args(arguments).current_dir(&directory)).assert(0, &["1 passed"]);
    // A real driver's mounts are not in the trace, and the mock's are.
    let trace = std::fs::read_to_string(directory.path().join("trace.jsonl")).unwrap();
    let mounts: Vec<&str> = trace.lines().filter(|line| line.contains(r#""type":"mount""#)).collect();
    assert!(mounts.len() == 2 && mounts[0].contains("/mock.csilab.test/"), "{mounts:?}");
}

#[test]
fn a_call_for_a_handle_may_lack_the_secret_that_only_one_of_its_volumes_names() {
    assert_passes(
        "secrets: {creds: {key: open-sesame}}
volumes: {bare: {handle: disk-1}, locked: {handle: disk-1, nodeStageSecret: creds}}
steps: [{createPod: {name: web, volumes: [bare]}}]",
    );
}

#[test]
fn a_pod_is_not_blamed_for_a_container_that_has_finished() {
    for (policy, code) in [("OnFailure", 0), ("Never", 1)] {
        assert_passes(&format!(
            "steps:
              - createPod: {{name: job, restartPolicy: {policy}, containers: [{{name: main}}, {{name: helper}}]}}
              - await: {{pod: job, is: Ready}}
              - exitContainer: {{name: job, code: {code}}}"
        ));
    }
}

#[test]
fn a_kubelet_that_starts_into_a_shutdown_unmounts_nothing_under_a_container() {
    assert_passes(
        "volumes: {data: {}}\nsteps:
          - createPod: {name: web, volumes: [data]}
          - await: {pod: web, is: Running}
          - restartKubelet
          - sleep: 1s
          - shutDown
          - expect: {event: NodeShutdown, pod: web}",
    );
}

#[test]
fn a_driver_may_refuse_one_handle_for_two_uses() {
    assert_passes(
        "volumes: {one: {handle: disk, fsType: ext4}, other: {handle: disk, fsType: xfs}}\nsteps:
          - createPod: {name: a, volumes: [one]}
          - await: {pod: a, is: Running}
          - createPod: {name: b, volumes: [other]}
          - await: {pod: b, is: Running}
          - deletePod: a
          - await: {pod: a, is: Gone}
          - restartKubelet",
    );
}

#[test]
fn a_claim_that_no_container_mounts_can_keep_a_pod_from_every_node() {
    assert_passes(
        "nodes: [node-1, node-2]\nvolumes: {disk: {local: Directory}}\nsteps:
          - createDeployment: {name: web, template: {node: node-2, volumes: [disk], containers: [{name: main}]}}
          - await: {event: FailedScheduling, contains: node affinity}",
    );
}

#[test]
fn a_pod_that_loses_a_claim_before_it_is_placed_is_no_violation() {
    assert_passes(
        "
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {unmounted: {}}
steps:
  - createPod: {name: web, volumes: [unmounted, {name: cache, ephemeral: {class: late}}], containers: [{name: main}]}
  - deleteClaim: unmounted
",
    );
}

#[test]
fn the_attacher_keeps_a_deleted_pv_until_its_attachment_has_gone() {
    assert_passes(
        "volumes: {data: {}}\nsteps:
          - cacheFault: {kind: VolumeAttachment, by: provisioner, delay: 1m}
          - fault: {call: ControllerPublishVolume, error: Internal, times: always}
          - createPod: {name: web, volumes: [data]}
          - await: {event: FailedAttachVolume}
          - deletePod: {name: web, force: true}
          - deleteClaim: data
          - await: {call: DeleteVolume}
          - expect: {call: ControllerUnpublishVolume, exactly: 0}
          - await: {call: ControllerUnpublishVolume, code: OK}",
    );
}
