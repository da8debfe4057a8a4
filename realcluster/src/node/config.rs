//! The settings of a node's containerd and kubelet.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;

use crate::Version;
use crate::api::IMAGE;
use crate::control_plane::{ADDRESS, CERTIFICATE, KEY};

/// Writes the files into `home`, and gives containerd's command line.
pub(super) fn containerd(home: &str) -> std::io::Result<Vec<String>> {
    fs::create_dir_all(format!("{home}/cni"))?;
    // No pod has a network of its own, but without this the node is not ready.
    fs::write(
        format!("{home}/cni/lo.conf"),
        json!({"cniVersion": "0.3.1", "name": "lo", "type": "loopback"}).to_string(),
    )?;
    // Only a rootless runc does without a cgroup.
    fs::write(format!("{home}/runc"), "#!/bin/sh\nexec runc --rootless=true \"$@\"\n")?;
    fs::set_permissions(format!("{home}/runc"), fs::Permissions::from_mode(0o755))?;
    let config = format!(
        r#"version = 2
root = "{home}/root"
state = "{home}/state"
grpc.address = "{home}/state/cri.sock"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.conf_dir = "{home}/cni"
containerd.snapshotter = "native"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.BinaryName = "{home}/runc"
"#
    );
    fs::write(format!("{home}/containerd.toml"), config)?;
    Ok(vec!["containerd".into(), format!("--config={home}/containerd.toml")])
}

/// Writes its file into `home`, and gives its flags.
pub(super) fn kubelet(
    home: &str,
    name: &str,
    root: &str,
    version: Version,
    shutdown_grace_period: Option<Duration>,
) -> std::io::Result<Vec<String>> {
    let endpoint = format!("unix://{home}/state/cri.sock");
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "enableServer": false,
        "healthzPort": 0,
        "tlsCertFile": CERTIFICATE,
        "tlsPrivateKeyFile": KEY,
        "authentication": {"webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
        "resolvConf": "/dev/null",
        "volumePluginDir": format!("{home}/flex"),
        // It then does without the kernel's log and the right to raise its limits.
        "featureGates": {"KubeletInUserNamespace": true},
    });
    let mut flags = vec![
        format!("--config={home}/kubelet.json"),
        format!("--root-dir={root}"),
        format!("--hostname-override={name}"),
        format!("--node-ip={ADDRESS}"),
        format!("--cert-dir={home}/pki"),
        "-v=4".into(),
    ];
    match version.minor {
        ..27 => flags.extend(["--container-runtime=remote".into(), format!("--container-runtime-endpoint={endpoint}")]),
        _ => config["containerRuntimeEndpoint"] = endpoint.into(),
    }
    match version.minor {
        ..25 => config["featureGates"]["LocalStorageCapacityIsolation"] = false.into(),
        _ => config["localStorageCapacityIsolation"] = false.into(),
    }
    if let Some(period) = shutdown_grace_period {
        config["shutdownGracePeriod"] = format!("{}s", period.as_secs()).into();
    }
    if version.minor >= 31 {
        config["failCgroupV1"] = false.into();
    }
    fs::write(format!("{home}/kubelet.json"), config.to_string())?;
    Ok(flags)
}
