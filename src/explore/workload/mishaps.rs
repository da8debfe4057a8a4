//! The actions of a workload that do harm.

use csilab_nodeemu::PausePoint;
use serde_json::{Value, json};

use super::{Action, Generator};

const REGISTRATION_CALLS: &[&str] = &["GetInfo", "NodeGetInfo", "NotifyRegistrationStatus"];
/// Half of them final, and half not.
const CODES: &[&str] = &["Internal", "Internal", "NotFound", "DeadlineExceeded", "Unavailable", "Aborted"];
const KINDS: &[&str] =
    &["Pod", "PersistentVolumeClaim", "PersistentVolume", "Secret", "Node", "CSIDriver", "CSINode", "VolumeAttachment"];

/// One that is listed twice is in more workloads.
pub(super) const ALL: &[Action] = &[
    Generator::lose_secret,
    Generator::fail_call,
    Generator::fail_call,
    Generator::delay_call,
    Generator::hold_call,
    Generator::pause_kubelet,
    Generator::stop_kubelet,
    Generator::stop_kubelet,
    Generator::stop_driver,
    Generator::unregister_driver,
    Generator::cut_power,
    Generator::fail_system_call,
    Generator::fail_api_request,
    Generator::stall_cache,
    Generator::tamper,
];

impl Generator {
    fn lose_secret(&mut self) {
        if self.has_secret {
            let secret = json!({"name": "creds", "data": {"token": "hunter2"}});
            self.disturb(json!({"deleteSecret": "creds"}), vec![json!({"createSecret": secret})]);
        }
    }

    fn call(&mut self) -> &'static str {
        let calls = self.calls.clone();
        self.pick(&calls)
    }

    /// Does what leads to a call or a pause point, so that a rule on it does not wait in vain.
    fn provoke(&mut self, place: &str) {
        match place {
            "CreateVolume" => self.create_claim(),
            "ControllerExpandVolume" | "NodeExpandVolume" => self.expand_claim(),
            "ControllerModifyVolume" => self.modify_claim(),
            "CreateSnapshot" | "DeleteSnapshot" => self.use_snapshots(),
            "DeleteVolume" => self.delete_claim(),
            "during-registration" | "during-reconstruction" => self.steps.push(json!("restartKubelet")),
            _ if REGISTRATION_CALLS.contains(&place) => self.steps.push(json!("restartDriver")),
            _ if place.contains("Un") || place.contains("-un") => self.delete_pod(),
            _ => self.create_pod(),
        }
    }

    /// Adds a rule of any kind, with a random reach.
    fn add_rule(&mut self, key: &str, mut rule: Value) {
        rule["skip"] = json!(self.maybe(15, &[1, 2]));
        rule["times"] = json!(self.maybe(50, &[json!(2), json!(4), json!("always")]));
        let lasts = rule["times"] == "always";
        self.disturb(json!({key: rule}), if lasts { vec![json!("clearFaults")] } else { Vec::new() });
    }

    fn fail_call(&mut self) {
        let call = self.call();
        let fault = json!({"call": call, "when": self.maybe(40, &["after"]), "error": self.pick(CODES)});
        self.add_rule("fault", fault);
        if self.chance(50) {
            self.provoke(call);
        }
    }

    /// The longest delay outlasts the kubelet's deadline, and the one before it the attacher's.
    fn delay_call(&mut self) {
        let delay = self.pick(&["1s", "5s", "20s", "150s"]);
        let fault = json!({"call": self.call(), "when": self.maybe(40, &["after"]), "delay": delay});
        self.steps.push(json!({"fault": fault}));
    }

    fn hold_call(&mut self) {
        let call = self.call();
        let fault = json!({"call": call, "when": self.maybe(50, &["after"]), "error": self.maybe(25, CODES)});
        self.hold("fault", fault, call);
    }

    fn pause_kubelet(&mut self) {
        let point = self.pick(PausePoint::ALL);
        self.hold("pause", json!({"at": point}), point.name());
    }

    /// Waits until something is held at a gate, so that the next steps land inside that window.
    fn hold(&mut self, key: &str, mut rule: Value, place: &str) {
        let gate = self.name("gate");
        rule["hold"] = gate.clone().into();
        self.disturb(json!({key: rule}), vec![json!({"release": gate})]);
        let provocation = self.steps.len() + 1;
        self.provoke(place);
        self.steps.truncate(provocation);
        self.steps.push(json!({"await": {"held": gate, "within": "30s"}}));
    }

    fn stop_kubelet(&mut self) {
        let node = self.node();
        match self.chance(30) {
            true => self.steps.push(json!({"restartKubelet": node})),
            false => self.disturb(json!({"stopKubelet": node}), vec![json!({"startKubelet": node})]),
        }
    }

    fn stop_driver(&mut self) {
        let node = self.node();
        match self.chance(30) {
            true => self.steps.push(json!({"restartDriver": node})),
            false => self.disturb(json!({"stopDriver": node}), vec![json!({"startDriver": node})]),
        }
    }

    fn unregister_driver(&mut self) {
        let (node, how) = (self.node(), self.pick(&["unregisterDriver", "unregisterDriver", "killRegistrar"]));
        self.disturb(json!({how: node}), vec![json!({"registerDriver": node})]);
    }

    fn cut_power(&mut self) {
        let node = self.node();
        if self.chance(30) {
            return self.steps.push(json!({"reboot": node}));
        }
        self.disturb(json!({"powerOff": node}), vec![json!({"startKubelet": node})]);
        self.recoveries.push(vec![json!({"startDriver": node}), json!({"registerDriver": node})]);
    }

    fn fail_system_call(&mut self) {
        let (op, errno) = self.pick(&[
            ("mount", "EIO"),
            ("unmount", "EBUSY"),
            ("mkdir", "ENOSPC"),
            ("rmdir", "EBUSY"),
            ("write", "ENOSPC"),
            ("unlink", "EIO"),
            ("readMountTable", "EIO"),
        ]);
        let by = self.pick(&["kubelet", "kubelet", "driver"]);
        self.add_rule("hostFault", json!({"op": op, "errno": errno, "by": by}));
    }

    fn component(&mut self) -> Option<&'static str> {
        self.maybe(70, &["kubelet", "kubelet", "kubelet", "controller", "attacher", "provisioner"])
    }

    fn fail_api_request(&mut self) {
        let fault =
            json!({"kind": self.pick(KINDS), "verb": self.maybe(50, &["read", "write"]), "by": self.component()});
        self.add_rule("apiFault", fault);
    }

    fn stall_cache(&mut self) {
        let kind = self.pick(&["Pod", "Node", "CSIDriver", "VolumeAttachment", "PersistentVolumeClaim"]);
        let fault = json!({"kind": kind, "by": self.component(), "delay": self.pick(&["1s", "5s", "20s"])});
        self.disturb(json!({"cacheFault": fault}), vec![json!("clearFaults")]);
        // Only a cache that starts meanwhile is empty, and not merely behind.
        if self.chance(30) {
            self.steps.push(json!("restartKubelet"));
        }
    }

    fn tamper(&mut self) {
        // Damage excuses most of what follows on its volume, so it is rare.
        let Some((pod, volume)) = self.pod_with_files().filter(|_| self.chance(25)) else { return };
        let (pod, mount) = if self.chance(50) { (Some(pod), "mount") } else { (None, "globalmount") };
        let (action, path, undo) = self.pick(&[
            ("write", "vol_data.json", None),
            ("write", "stray", Some("remove")),
            ("remove", "vol_data.json", None),
            ("unmount", mount, None),
            ("addReference", mount, Some("dropReference")),
            ("open", mount, Some("close")),
            ("open", mount, Some("close")),
        ]);
        let step = |action: &str| json!({"tamper": {"volume": volume, "pod": pod, action: path}});
        self.disturb(step(action), undo.map(step).into_iter().collect());
    }
}
