//! `Lab` and `scenario_tests!`, as a user's tests call them.

use csilab::tonic::Code;
use csilab::{Fault, Lab, LabError, Method, Mounts, Runner, Scenario};

use crate::support;

#[test]
fn steps_as_methods_give_the_trace_of_the_same_scenario() {
    let mut lab = Lab::with(support::in_memory(), "volumes: {data: {}}").unwrap();
    lab.create_pod("web", &["data"]).unwrap().await_running("web").unwrap();
    let text =
        "volumes: {data: {}}\nsteps: [{createPod: {name: web, volumes: [data]}}, {await: {pod: web, is: Running}}]";
    let played = support::in_memory().run(&Scenario::from_yaml("lab", text).unwrap()).unwrap();
    assert_eq!(support::trace_of(&lab.finish().unwrap()), support::trace_of(&played));
}

#[tokio::test]
async fn a_failed_step_explains_itself_and_ends_the_run_even_in_an_async_test() {
    let mut lab = Lab::new("volumes: {data: {}}").unwrap();
    lab.fault(Fault::on(Method::NodeStageVolume).error(Code::Internal).always()).unwrap();
    let report = format!("{:?}", lab.create_pod("web", &["data"]).unwrap().await_running("web").err().unwrap());
    assert!(report.contains("it is Pending") && report.contains("NodeStageVolume data -> Internal"), "{report}");
    assert!(matches!(lab.delete_pod("web"), Err(LabError::Over)));
}

#[test]
fn a_wrong_step_is_refused_and_the_run_goes_on() {
    let mut lab = Lab::new("volumes: {data: {}}").unwrap();
    let error = lab.create_pod("web", &["date"]).err().unwrap().to_string();
    assert!(error.contains("`date`"), "{error}");
    assert!(matches!(lab.fault(Fault::on(Method::Probe).probability(2.0)), Err(LabError::Invalid(_))));
    lab.create_pod("web", &["data"]).unwrap().await_running("web").unwrap();
}

#[test]
fn real_mounts_need_no_set_up() {
    csilab::sandbox::with_real_mounts(|| {
        let mut lab = Lab::with(Runner::new().mounts(Mounts::Kernel), "volumes: {data: {}}").unwrap();
        lab.create_pod("web", &["data"]).unwrap().await_running("web").unwrap();
        assert_eq!(lab.finish().unwrap().mounts(), Mounts::Kernel);
    });
}

mod with_the_default_harness {
    csilab::scenario_tests!("examples/scenarios");
}

#[test]
#[should_panic = "step 1 failed"]
fn a_failing_file_fails_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bad.yaml"), "steps: [{expect: {call: NodeStageVolume}}]").unwrap();
    csilab::harness::all(folder.path(), support::in_memory());
}
