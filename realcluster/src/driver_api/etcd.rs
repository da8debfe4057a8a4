//! The API server's etcd, through its JSON gateway. Each call blocks, and must be made inside the server's network.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::Error;
use crate::api::objects::list;
use crate::api::text;
use crate::control_plane::ETCD;
use crate::error::During;

/// Everything of Kubernetes lies between these.
const RANGE: [&str; 2] = ["/registry/", "/registry0"];
/// The server renews its own lease, whatever a run does.
const OWN_LEASE: &str = "/registry/leases/kube-system/apiserver-";

pub(super) type Keys = BTreeMap<String, Stored>;

pub(super) struct Stored {
    pub value: Vec<u8>,
    /// That of its last change.
    pub revision: u64,
}

pub(super) struct Etcd(ureq::Agent);

impl Etcd {
    pub fn new() -> Etcd {
        Etcd(ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(30))).build().into())
    }

    fn call(&self, method: &str, request: Value) -> Result<Value, Error> {
        let answer = self.0.post(format!("{ETCD}/v3/kv/{method}")).send(request.to_string()).during("reach etcd")?;
        serde_json::from_reader(std::io::BufReader::new(answer.into_body().into_reader())).during("read etcd's answer")
    }

    fn range(&self, request: Value) -> Result<Keys, Error> {
        let decode = |field: &Value| STANDARD.decode(text(field)).unwrap_or_default();
        let entry = |pair: &Value| {
            let stored =
                Stored { value: decode(&pair["value"]), revision: text(&pair["mod_revision"]).parse().unwrap_or(0) };
            (String::from_utf8_lossy(&decode(&pair["key"])).into_owned(), stored)
        };
        Ok(list(&self.call("range", request)?["kvs"])
            .map(entry)
            .filter(|(key, _)| !key.starts_with(OWN_LEASE))
            .collect())
    }

    fn all(&self, keys_only: bool) -> Result<Keys, Error> {
        let [from, to] = RANGE.map(|key| STANDARD.encode(key));
        self.range(json!({"key": from, "range_end": to, "keys_only": keys_only}))
    }

    pub fn everything(&self) -> Result<Keys, Error> {
        self.all(false)
    }

    pub fn get(&self, key: &str) -> Result<Option<Stored>, Error> {
        Ok(self.range(json!({"key": STANDARD.encode(key)}))?.into_values().next())
    }

    /// Writes a key that was last changed at `revision`, which is 0 for none. Gives the new one, unless that is not so.
    pub fn put(&self, key: &str, value: &[u8], revision: u64) -> Result<Option<u64>, Error> {
        let (key, value) = (STANDARD.encode(key), STANDARD.encode(value));
        let unchanged = json!({"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision.to_string()});
        let answer = self
            .call("txn", json!({"compare": [unchanged], "success": [{"request_put": {"key": key, "value": value}}]}))?;
        Ok(text(&answer["header"]["revision"]).parse().ok().filter(|_| answer["succeeded"] == true))
    }

    pub fn delete(&self, key: &str) -> Result<(), Error> {
        self.call("deleterange", json!({"key": STANDARD.encode(key)})).map(drop)
    }

    /// Undoes all that has been done since `baseline`, of whatever kind and whatever its finalizers.
    pub fn restore(&self, baseline: &mut Keys) -> Result<(), Error> {
        let now = self.all(true)?;
        now.keys().filter(|key| !baseline.contains_key(*key)).try_for_each(|key| self.delete(key))?;
        for (key, stored) in baseline {
            let revision = now.get(key).map_or(0, |found| found.revision);
            if revision != stored.revision {
                stored.revision = self.put(key, &stored.value, revision)?.unwrap_or(0);
            }
        }
        Ok(())
    }
}
