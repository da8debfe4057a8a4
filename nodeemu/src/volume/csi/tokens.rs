//! Service-account tokens for a publish. They are random text, which no API server would accept.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use csilab_cluster::objects::{CsiSource, Pod, TokenRequest};
use csilab_cluster::{ApiError, Kind};
use serde_json::json;

use super::CsiPlugin;

pub(super) const KEY: &str = "csi.storage.k8s.io/serviceAccount.tokens";
/// A run begins in the year 2100, so that a real driver never takes a token for expired.
const EPOCH: Duration = Duration::from_secs(4_102_444_800);
const DEFAULT_LIFETIME: u32 = 3600;
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub(crate) struct Token {
    value: String,
    refresh_at: Duration,
    expires_at: Duration,
}

impl CsiPlugin {
    /// The JSON for the volume context, if the driver asks for tokens.
    pub(super) fn tokens(&self, source: &CsiSource, pod: &Pod) -> Result<Option<String>, ApiError> {
        let mut tokens = std::collections::BTreeMap::new();
        for request in &self.csi_driver(source).token_requests {
            let token = self.token(request, pod)?;
            let expiry = DateTime::from_timestamp((EPOCH + token.expires_at).as_secs() as i64, 0).unwrap_or_default();
            let expiry = expiry.to_rfc3339_opts(SecondsFormat::Secs, true);
            tokens.insert(request.audience.clone(), json!({"token": token.value, "expirationTimestamp": expiry}));
        }
        Ok((!tokens.is_empty()).then(|| json!(tokens).to_string()))
    }

    /// A token is kept for 80 % of its life, and for the rest of it if no new one can be had.
    fn token(&self, request: &TokenRequest, pod: &Pod) -> Result<Token, ApiError> {
        let (process, key) = (&self.process, (pod.meta.uid.clone(), request.audience.clone()));
        let now = process.sim().clock().now();
        let cached = self.tokens.lock().get(&key).filter(|token| now < token.expires_at).cloned();
        if let Some(token) = cached.clone().filter(|token| now < token.refresh_at) {
            return Ok(token);
        }
        // The API server binds it to the pod, which must exist.
        match process.client.get::<Pod>(&pod.meta.name) {
            Ok(found) if found.meta.uid == pod.meta.uid => {}
            other => return cached.ok_or(other.err().unwrap_or(ApiError::NotFound(Kind::Pod, pod.meta.name.clone()))),
        }
        let lifetime = Duration::from_secs(request.expiration_seconds.unwrap_or(DEFAULT_LIFETIME).into());
        let value = format!("token-{}", process.sim().rng(&format!("token {key:?} {now:?}")).uuid());
        process.sim().trace().add_secret(&value);
        let token = Token { value, refresh_at: now + (lifetime * 4 / 5).min(LONGEST_USE), expires_at: now + lifetime };
        self.tokens.lock().insert(key, token.clone());
        Ok(token)
    }
}
