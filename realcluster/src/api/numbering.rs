//! Names a Deployment's pods as the emulator does, `web-1`, `web-2`…, so that a scenario can speak of them.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Method, Request, header};
use parking_lot::Mutex;
use serde_json::Value;

use super::objects::WORKLOAD;

/// How many pods each Deployment has asked for, by the URL of their collection and its bare name.
#[derive(Default)]
pub(super) struct Numbering(Mutex<BTreeMap<(String, String), u32>>);

impl Numbering {
    /// Gives a name to the pod that a request leaves to the server to name. Only JSON is understood.
    pub fn apply(&self, request: &mut Request<Bytes>) -> Option<()> {
        let path = Some(request.uri().path()).filter(|it| request.method() == Method::POST && it.ends_with("/pods"))?;
        let mut pod: Value = serde_json::from_slice(request.body()).ok()?;
        let metadata = pod.get_mut("metadata").filter(|it| it["name"].is_null())?;
        let workload = metadata["labels"][WORKLOAD].as_str()?.to_owned();
        let number = *self.0.lock().entry((path.into(), workload.clone())).and_modify(|last| *last += 1).or_insert(1);
        metadata["name"] = format!("{workload}-{number}").into();
        *request.body_mut() = pod.to_string().into();
        request.headers_mut().remove(header::CONTENT_LENGTH);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_deployment_counts_its_own_pods_and_a_named_pod_keeps_its_name() {
        let numbering = Numbering::default();
        let create = |namespace: &str, name: Option<&str>| {
            let pod = json!({"metadata": {"name": name, "generateName": "web-5d8f-", "labels": {WORKLOAD: "web"}}});
            let request = Request::post(format!("/api/v1/namespaces/{namespace}/pods"));
            let mut request = request.body(Bytes::from(pod.to_string())).unwrap();
            numbering.apply(&mut request);
            serde_json::from_slice::<Value>(request.body()).unwrap()["metadata"]["name"].take()
        };
        let names = [create("a", None), create("a", Some("web-0")), create("b", None), create("a", None)];
        assert_eq!(names, ["web-1", "web-0", "web-1", "web-2"]);
    }
}
