//! A driver as it ships: its manifests, its pod, its network and its companions. The mock is the driver.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Finished, entries, program};

pub const DEPLOY: &str = include_str!("../examples/deploy/mock.yaml");
const PASSWORD: &str = "correct-horse-battery";
pub const MOCK: &str = "csilab serve --endpoint {endpoint} --node-id {node} --state-dir {state} --mounts kernel";

/// A user's directory, with `csilab` on the `PATH`.
pub struct Project(tempfile::TempDir);

impl Project {
    pub fn with(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let path = project.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        project
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn shell(&self, line: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_csilab")).parent().unwrap();
        let path = format!("{}:{}:{}", self.path().display(), built.display(), std::env::var("PATH").unwrap());
        let mut shell = program("sh");
        shell.args(["-c", line]).current_dir(self.path()).env("PATH", path);
        shell
    }

    pub fn run(&self, line: &str) -> Finished {
        Finished::of(&mut self.shell(line))
    }
}

pub fn changed(old: &str, new: &str) -> String {
    assert!(DEPLOY.contains(old), "{old}");
    DEPLOY.replacen(old, new, 1)
}

pub fn line_of(text: &str, part: &str) -> usize {
    text.lines().position(|line| line.contains(part)).unwrap() + 1
}

const CHECK: &str = "csilab check --manifests deploy --driver-cmd csilab --grace 100ms";

#[test]
fn manifests_and_a_program_are_enough() {
    let project = Project::with(&[
        ("deploy/mock.yaml", DEPLOY),
        ("deploy/v1/mock.yaml", &changed("name: mock-node,", "name: old,")),
    ]);
    let scenarios = "mounts-the-volume enforces-read-only expands-online remembers-volumes survives-a-reboot";
    project.run(&format!("{CHECK} {scenarios} --trace trace.jsonl")).assert(
        0,
        &[
            "5 passed, 0 failed;",
            "csilab serve --endpoint=unix:///csi/csi.sock --node-id={node}",
            "provisioner  --extra-create-metadata\n",
            "other versions, in deploy: v1",
            "no bearing on the driver: csi-address, kubelet-registration-path, leader-election",
            "cloud credentials",
        ],
    );
    let trace = fs::read_to_string(project.path().join("trace.jsonl")).unwrap();
    for taken in
        ["csi.storage.k8s.io/pvc/name", "\"tier\":\"gold\"", "csi.storage.k8s.io/pod.name", "/var/lib/kubelet/pods"]
    {
        assert!(trace.contains(taken), "{taken}");
    }
}

#[test]
fn a_folder_may_hold_a_chart_but_not_two_deployments() {
    let project = Project::with(&[("deploy/helm/Chart.yaml", "name: mock"), ("deploy/plain/mock.yaml", DEPLOY)]);
    project
        .run("csilab check mounts-the-volume --manifests deploy --driver-cmd 'csilab serve --mount-programs'")
        .assert(0, &["this is a Helm chart"]);
    project.run("csilab check --manifests deploy/helm").assert(2, &["helm template deploy/helm"]);
    project
        .run("cp -r deploy/plain deploy/v2 && csilab check --manifests deploy")
        .assert(2, &["so has plain beside it"]);
}

#[test]
fn a_manifest_that_cannot_work_is_a_finding_with_its_line() {
    let socket = "path=/var/lib/kubelet/plugins/mock.csilab.test/csi.sock";
    for (old, new, finding, line) in [
        (", mountPropagation: Bidirectional", "", "mount-propagation", "mountPath: /var/lib/kubelet"),
        (": Bidirectional", ": HostToContainer", "mount-propagation", "HostToContainer"),
        ("privileged: true", "privileged: false", "mount-propagation", "Bidirectional"),
        (socket, "path=/csi/csi.sock", "registration-path", "--kubelet-registration-path"),
        (socket, "path=/var/lib/kubelet/plugins/other/csi.sock", "registration-path", "plugins/other"),
        ("mountPath: /var/lib/kubelet,", "mountPath: /kubelet,", "kubelet-directory", "mountPath: /kubelet"),
        ("{path: /var/lib/kubelet}", "{path: /var/lib/k8s}", "kubelet-directory", "/var/lib/k8s"),
        ("/var/lib/kubelet/plugins_registry", "/opt/kubelet/plugins_registry", "kubelet-directory", "/opt/kubelet"),
        ("unix:///csi/csi.sock", "unix:///csi/other.sock", "socket", "--endpoint=$(CSI_ENDPOINT)"),
        (socket, "path=var/lib/kubelet/plugins/mock.csilab.test/csi.sock", "registration-path", "path=var"),
        ("{name: data, mountPath", "{name: lost, mountPath", "volumes", "name: lost"),
        ("{name: mock.csilab.test}", "{name: mock.example.test}", "driver-name", "mock.example.test"),
        ("provisioner: mock.csilab.test", "provisioner: mock", "driver-name", "provisioner: mock"),
    ] {
        let text = changed(old, new);
        let finished = Project::with(&[("deploy/mock.yaml", &text)]).run(&format!("{CHECK} --format json"));
        let (name, line) = (format!("manifests/{finding}"), line_of(&text, line));
        finished.assert(1, &[&format!("FAIL  {name}\n  deploy/mock.yaml:{line}:"), "0 passed, 1 failed"]);
        let found = &serde_json::from_str::<Value>(&finished.stdout).unwrap()["findings"][0];
        assert_eq!((&found["name"], &found["line"]), (&name.into(), &line.into()));
    }
}

#[test]
fn volumes_that_nothing_would_attach_are_a_warning() {
    let without = changed("csi-attacher:v4.12.0", "livenessprobe:v2.19.0");
    for text in [&without, without.split_once("---").unwrap().1] {
        Project::with(&[("m.yaml", text)])
            .run("csilab check --manifests m.yaml")
            .assert(2, &["WARN  manifests/sidecars"]);
    }
}

#[test]
fn a_link_on_the_nodes_disk_does_not_lead_to_the_machine() {
    let pod = "pod: {volumes: [{mountPath: /data, hostPath: /data}]}";
    let driver = format!("command: {MOCK}\nsetUp: sh -c 'ln -s $PWD {{state}}/data'\n{pod}");
    Project::with(&[("d.yaml", &driver)]).run("csilab check --driver d.yaml").assert(3, &["leaves the node's disk"]);
}

#[test]
fn a_pod_without_bidirectional_mounts_keeps_them_to_itself() {
    let project = Project::with(&[("deploy/mock.yaml", &changed(", mountPropagation: Bidirectional", ""))]);
    let finished = project.run(&format!("{CHECK} mounts-the-volume --expect-failure manifests/mount-propagation"));
    finished.assert(1, &["KNOWN manifests/mount-propagation", "is on the node's own disk"]);
}

#[test]
fn a_kubelet_root_that_all_agree_on_is_taken() {
    let project = Project::with(&[("deploy/mock.yaml", &DEPLOY.replace("/var/lib/kubelet", "/var/lib/k0s/kubelet"))]);
    project.run(&format!("{CHECK} mounts-the-volume")).assert(0, &["kubelet      /var/lib/k0s/kubelet\n"]);
    fs::write(project.path().join("d.yaml"), "{command: csilab, manifests: [deploy], kubeletRoot: /var/lib/kubelet}")
        .unwrap();
    project.run("csilab check --driver d.yaml").assert(1, &["FAIL  manifests/kubelet-directory"]);
}

#[test]
fn what_is_no_manifest_is_refused_with_its_place() {
    let secret = format!("apiVersion: v1\nkind: Secret\nstringData: {{password: {PASSWORD}: x}}\n");
    for (text, message) in [
        (
            format!("{DEPLOY}---\nkind: Pod\n  broken: yes\n"),
            &*format!("deploy/mock.yaml:{}:", DEPLOY.lines().count() + 3),
        ),
        (format!("{{{{- if .Values.on }}}}\n{DEPLOY}"), "deploy/mock.yaml:1:1: this is a template"),
        (changed("podInfoOnMount: true", "fsGroupPolicy: Files"), "deploy/mock.yaml:5:"),
        (changed("--leader-election", "--timeout=soon"), "--timeout"),
        (DEPLOY.split("---").next().unwrap().into(), "there is no node plugin"),
        (format!("{DEPLOY}---\n{}", changed("name: mock-node,", "name: twin,")), "twin is a second node plugin"),
        ("---\n{apiVersion: v1, kind: ConfigMap}\n".repeat(2001), "more than the limit of 2000 objects"),
        (changed("kind: CSIDriver", "kind: CsiDriver"), "did you mean `CSIDriver`?"),
        ("# nothing\n".into(), "it holds no Kubernetes object"),
        (secret, "deploy/mock.yaml:3:"),
    ] {
        let finished = Project::with(&[("deploy/mock.yaml", &text)]).run(CHECK);
        finished.assert(2, &[message]);
        assert!(!finished.text.contains(PASSWORD), "{}", finished.text);
    }
    Project::with(&[("m.yaml", DEPLOY)])
        .run("csilab check --manifests m.yaml")
        .assert(2, &["Taken from", "pulls no images"]);
}

/// It says what it was given, and starts only if its Secret and its ConfigMap have reached it.
const PICKY: &str = r#"#!/bin/sh
echo "given $PASSWORD"
[ "$(cat /config/mode)/$POD/$MEMORY/$(echo "$PASSWORD" | wc -c)/$OUTSIDE" = fast/mock-node-node-1/64/22/ ] && exec csilab "$@"
"#;

fn with_configuration() -> String {
    let variables = "          resources: {limits: {memory: 64Mi}}
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}\n";
    let class = "{tier: gold, csi.storage.k8s.io/node-stage-secret-name: login, csi.storage.k8s.io/node-stage-secret-namespace: mock}";
    let text = changed("          env:\n", variables)
        .replace("{tier: gold}", class)
        .replace(
            "{name: data, mountPath: /data}",
            "{name: data, mountPath: /data}\n            - {name: config, mountPath: /config}",
        )
        .replace(
            "        - {name: data, hostPath",
            "        - {name: config, configMap: {name: config}}\n        - {name: data, hostPath",
        );
    let secret =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{password: {PASSWORD}}}}}");
    format!(
        "{text}---\n{{kind: List, items: [{secret}, {{apiVersion: v1, kind: ConfigMap, metadata: {{name: config}}, data: {{mode: fast}}}}]}}"
    )
}

#[test]
fn a_pod_gets_its_configuration_and_no_secret_is_shown_or_written() {
    let driver = "{command: ./picky, controllerCommand: csilab, manifests: [mock.yaml]}";
    let project = Project::with(&[("mock.yaml", &with_configuration()), ("picky", PICKY), ("given.yaml", driver)]);
    let check = "OUTSIDE=1 csilab check mounts-the-volume -v --trace - --driver";
    let finished = project.run(&format!("{check} given.yaml"));
    finished.assert(0, &["1 passed", r#""secrets":{"password""#]);
    assert!(!finished.text.contains(PASSWORD));

    project.run("csilab init --from-manifests mock.yaml --driver-cmd ./picky").assert(0, &["Taken from"]);
    let written = fs::read_to_string(project.path().join("driver.yaml")).unwrap();
    assert!(
        written.contains("--extra-create-metadata") && !written.contains(PASSWORD) && !written.contains("manifests")
    );
    let own_controller = written.replace("controllerCommand: \"./picky", "controllerCommand: \"csilab");
    fs::write(project.path().join("driver.yaml"), own_controller).unwrap();
    project.run(&format!("{check} driver.yaml")).assert(0, &["1 passed", r#""secrets":{"password""#]);

    fs::write(project.path().join("mock.yaml"), with_configuration().replace("mode: fast", "mode: slow")).unwrap();
    project.run(&format!("{check} given.yaml")).assert(3, &["given ***"]);
}

#[test]
fn a_driver_file_from_standard_input_stands_alone() {
    let project = Project::with(&[("mock.yaml", &DEPLOY.replace('\n', "\r").replacen('\r', "\r\n", 20))]);
    let line = "csilab init new --from-manifests - --driver-cmd csilab <mock.yaml && rm mock.yaml";
    project.run(&format!("{line} && csilab check remembers-volumes --driver new/driver.yaml")).assert(0, &["1 passed"]);
}

#[test]
fn a_container_that_starts_the_driver_from_a_script_starts_ours() {
    let args = "args: [serve, --endpoint=$(CSI_ENDPOINT), --node-id=$(NODE), --state-dir=/data, --mounts=kernel]";
    for command in [
        "command: [sh, -c, 'mkdir -p /data && exec /image/plugin serve --state-dir /data --mounts kernel']",
        "command: [tini, --, /image/plugin, serve, --state-dir=/data]\n          args: [--mounts=kernel]",
    ] {
        Project::with(&[("deploy/m.yaml", &changed(args, command))])
            .run(&format!("{CHECK} mounts-the-volume"))
            .assert(0, &[]);
    }
}

#[test]
fn sound_manifests_of_other_shapes_pass() {
    let registrar = "args:\n            - --csi-address=/csi/csi.sock\n            - --kubelet";
    let in_a_script = changed(
        registrar,
        "command: [sh, -c]\n          args:\n            - /registrar --csi-address /csi/csi.sock --kubelet",
    );
    let through_a_link = changed("mountPath: /run/csi}\n", "mountPath: /var/run/csi}\n");
    let covering =
        format!("mountPath: /data}}\n            - {{name: socket, mountPath: {}}}", std::env::temp_dir().display());
    let mounts = "mountPath: /data}\n            - {name: root, mountPath: /host, readOnly: true}\n            - {name: file, mountPath: /etc/hosts}";
    let volumes = "{name: root, hostPath: {path: /}}\n        - {name: file, hostPath: {path: /opt/hosts, type: File}}\n        - {name: data, hostPath";
    let whole_node = changed("mountPath: /data}", mounts).replace("{name: data, hostPath", volumes);
    let others = "apiVersion: storage.k8s.io/v1\nkind: CSIDriver\nmetadata: {name: other.example.test}\n---\n";
    for text in
        [others.to_owned() + DEPLOY, whole_node, in_a_script, through_a_link, changed("mountPath: /data}", &covering)]
    {
        let project = Project::with(&[("m.yaml", &text), ("plugin", "#!/bin/sh\nexec csilab \"$@\"")]);
        project
            .run("csilab check mounts-the-volume --manifests m.yaml --driver-cmd plugin")
            .assert(0, &["1 passed, 0 failed;"]);
    }
}

#[test]
fn a_restart_empties_the_container_for_an_ordinary_user_too() {
    let forgetful = MOCK.replace("{state}", "/var/lib/csilab-forgetful");
    let files = [
        ("plain.yaml", format!("command: {MOCK}\npod: {{}}\nnetwork: none")),
        ("forgetful.yaml", format!("command: {forgetful}\npod: {{}}")),
    ];
    let project = Project::with(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
    // Another user may not be able to reach the build directory.
    Finished::of(program("cp").arg(env!("CARGO_BIN_EXE_csilab")).arg(project.path())).assert(0, &[]);
    fs::set_permissions(project.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let as_user = |line: &str| {
        let mut shell = project.shell(line);
        if project.path().metadata().unwrap().uid() == 0 {
            shell.uid(65534).gid(65534);
        }
        Finished::of(&mut shell)
    };
    as_user("csilab check remembers-volumes enforces-read-only --driver plain.yaml").assert(0, &["2 passed"]);
    let lost = "a restart lost what the driver wrote outside its pod's volumes: /var/lib/csilab-forgetful/";
    as_user("csilab check remembers-volumes --grace 100ms --driver forgetful.yaml").assert(1, &[lost]);
    assert!(!Path::new("/var/lib/csilab-forgetful").exists());
}

#[test]
fn a_pod_writes_nothing_to_the_machine_and_can_be_read_only() {
    let driver = |pod: &str| format!("command: sh -c 'echo x >written && exec {MOCK}'\npod: {pod}");
    let project = Project::with(&[("a.yaml", &driver("{}")), ("b.yaml", &driver("{readOnlyRootFilesystem: true}"))]);
    project.run("csilab check mounts-the-volume --driver a.yaml").assert(0, &[]);
    project.run("csilab check mounts-the-volume --driver b.yaml").assert(3, &["Read-only file system"]);
    assert_eq!(entries(project.path()).len(), 2);
}

#[test]
fn what_is_mounted_in_the_machines_system_is_read_only_too() {
    let volumes = "[{mountPath: /host, hostPath: /}]";
    let driver = format!("command: sh -c 'echo x >/host/usr/local/written'\npod: {{volumes: {volumes}}}");
    let project = Project::with(&[("d.yaml", &driver), ("local/kept", "")]);
    let inside = "mount --bind local /usr/local && csilab check --driver d.yaml";
    project.run(&format!("unshare --map-root-user --mount sh -c '{inside}'")).assert(3, &["Read-only file system"]);
    assert_eq!(entries(project.path().join("local")).len(), 1);
}

#[test]
fn without_a_network_there_is_only_loopback() {
    let outside = fs::read_link("/proc/self/ns/net").unwrap();
    let script = format!(
        "#!/bin/sh\n[ \"$(readlink /proc/self/ns/net)\" != '{}' ] && grep -q lo: /proc/self/net/dev && exec \"$@\"",
        outside.display()
    );
    let project = Project::with(&[("cut-off", &script)]);
    let check = format!("csilab check mounts-the-volume --driver-cmd 'cut-off {MOCK}'");
    project.run(&format!("{check} --network none")).assert(0, &["1 passed"]);
    project.run(&check).assert(3, &["exited before it was ready"]);
}

/// The driver only passes calls on: Controller to a backend on a port, and Node to a mount service.
const RELAY: &str = r#"
command: csilab proxy --endpoint {endpoint} --to unix:///service/csi.sock
controllerCommand: csilab proxy --endpoint {endpoint} --to tcp://127.0.0.1:9000
network: none
pod: {volumes: [{mountPath: /service, hostPath: /run/service}]}
companions:
  backend: {command: "csilab serve --endpoint tcp://127.0.0.1:9000 --state-dir {shared} --mounts kernel", port: 9000, shared: true}
  mounter:
    command: csilab serve --endpoint unix://{state}/run/service/csi.sock --node-id {node} --state-dir {shared} --mounts kernel
    socket: "{state}/run/service/csi.sock"
"#;

#[test]
fn companions_serve_the_pods_and_their_failure_is_no_verdict() {
    let broken = RELAY.replace("--node-id {node}", "--no-such-flag");
    let project = Project::with(&[("relay.yaml", RELAY), ("broken.yaml", &broken)]);
    project.run("csilab check survives-a-restart survives-a-reboot --driver relay.yaml").assert(0, &["2 passed"]);
    project
        .run("csilab check --driver broken.yaml")
        .assert(3, &["the companion mounter on node-1 exited", "--no-such-flag"]);
}

#[test]
fn a_helper_fault_reaches_a_program_that_is_called_by_its_full_path() {
    let scenario = "volumes: {data: {}}
steps:
  - helperFault: {program: PROGRAM, call: NodeStageVolume, exit: 32}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, pod: web, contains: injected fault}
  - await: {pod: web, is: Running}";
    // The mock runs `mount`, and that runs `uname` with no environment.
    let mount = "#!/bin/sh\n/usr/bin/env -i /bin/uname >/dev/null && exec /bin/mount \"$@\"";
    let driver = |pod: &str| format!("command: {MOCK} --mount-programs\ngrace: 100ms\n{pod}");
    let project = Project::with(&[
        ("mount", mount),
        ("by-name.yaml", &scenario.replace("PROGRAM", "uname")),
        ("by-path.yaml", &scenario.replace("PROGRAM", "/bin/mount")),
        ("plain.yaml", &driver("")),
        ("pod.yaml", &driver("pod: {}")),
        ("launched.yaml", &driver("").replace("command: ", "command: launch ")),
        ("launch", "#!/bin/sh\nPATH=/nowhere:$PATH && uname && exec \"$@\""),
    ]);
    for driver in ["plain.yaml", "pod.yaml", "launched.yaml"] {
        project
            .run(&format!("csilab run by-name.yaml by-path.yaml --deny unused --driver {driver}"))
            .assert(0, &["2 passed"]);
    }
}

#[test]
fn a_deleted_volume_is_tried_where_the_pod_can_see_it() {
    let only_pods = changed("mountPath: /var/lib/kubelet,", "mountPath: /var/lib/kubelet/pods, subPath: pods,")
        .replace("[serve,", "[serve, --without=STAGE_UNSTAGE_VOLUME,");
    let project = Project::with(&[
        ("deploy/m.yaml", &only_pods),
        ("flawed/m.yaml", &only_pods.replace("[serve,", "[serve, --flaw=deletes-nothing,")),
    ]);
    project.run(&format!("{CHECK} deletes-for-good")).assert(0, &["1 passed"]);
    project
        .run(&format!("{} deletes-for-good", CHECK.replace("deploy", "flawed")))
        .assert(1, &["after its deletion, with its data"]);
}

#[test]
fn a_reboot_empties_the_run_directory_of_the_node() {
    let command =
        format!("sh -c '[ -e /r/given ] && mkdir -p /r/d && [ ! -e /r/d/pid ] && echo 1 >/r/d/pid && exec {MOCK}'");
    let volumes = "[{mountPath: /r, hostPath: /var/run/r}, {mountPath: /var/lib/kubelet, hostPath: /var/lib/kubelet, mountPropagation: Bidirectional}]";
    let set_up = "install -D /dev/null {state}/run/r/given";
    let driver =
        format!("command: {command}\nsetUp: {set_up}\nkubeletRoot: /var/lib/kubelet\npod: {{volumes: {volumes}}}");
    let finished =
        Project::with(&[("d.yaml", &driver)]).run("csilab check survives-a-reboot survives-a-restart --driver d.yaml");
    finished.assert(1, &["PASS  survives-a-reboot", "FAIL  survives-a-restart"]);
}

#[test]
fn a_driver_may_provision_on_its_nodes_alone() {
    let flags = "sidecarFlags: {provisioner: [--node-deployment, --enable-capacity]}";
    let driver = format!("command: {MOCK}\ncontrollerCommand: {MOCK} --without CREATE_DELETE_VOLUME\n{flags}");
    let finished = Project::with(&[("d.yaml", &driver)]).run("csilab check mounts-the-volume --driver d.yaml");
    finished.assert(0, &["1 passed", "not modelled: the provisioner's --enable-capacity"]);
}

#[test]
fn an_empty_target_that_is_always_left_is_one_finding() {
    let check = format!("csilab check mounts-the-volume repeated-publish --driver-cmd '{MOCK} --flaw leaves-target'");
    Project::with(&[]).run(&check).assert(1, &["1 passed, 1 failed", "harm: None on Kubernetes"]);
}

#[test]
fn an_inline_volume_must_hold_the_files_that_its_driver_promises() {
    let project = Project::with(&[("d.yaml", &format!("command: {MOCK}\ninline: {{files: [tls.crt]}}"))]);
    project.run("csilab check inline-volumes --driver d.yaml").assert(1, &["broken: right-volume", "lacks tls.crt"]);

    let scenario = "{volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, await: {pod: web, is: Ready}, \
                    expect: {file: tls.crt, pod: web, volume: data}]}";
    let inline_only = format!("command: {MOCK} --without CREATE_DELETE_VOLUME\ninline: {{}}");
    let project = Project::with(&[("d.yaml", &inline_only), ("s.yaml", scenario)]);
    project.run("csilab run s.yaml --driver d.yaml").assert(1, &["step 3 failed"]);
    project.run("csilab check enforces-read-only --driver d.yaml").assert(0, &["1 passed"]);
}

#[test]
fn every_example_of_a_driver_file_loads() {
    let files: Vec<_> = entries("examples/drivers").into_iter().filter(|path| path.is_file()).collect();
    assert!(files.len() >= 8);
    for path in files {
        // The workloads are in each driver's own repository.
        let error = csilab::ExternalDriver::from_file(&path).err().map(|error| error.to_string());
        assert!(error.as_ref().is_none_or(|error| error.contains("there is no node plugin")), "{error:?}");
    }
}
