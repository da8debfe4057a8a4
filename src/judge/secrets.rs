//! Looks for secrets' values in what a driver prints and returns.

use csilab_cluster::objects::Strings;
use csilab_proto::Method;
use csilab_proto::csi::NodePublishVolumeRequest;
use csilab_sim::Trace;
use csilab_sim::trace::Record;
use itertools::Itertools;

use super::{Blame, Judge, Offence, Particulars};

/// A shorter value could turn up in a driver's output by chance.
const SHORTEST_SOUGHT_SECRET: usize = 8;

fn tokens_in(request: NodePublishVolumeRequest) -> Vec<String> {
    let json = request.volume_context.get("csi.storage.k8s.io/serviceAccount.tokens");
    let by_audience: serde_json::Map<_, _> = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    by_audience.values().filter_map(|token| token["token"].as_str()).map(String::from).collect()
}

/// Returns those of `secrets` and of the tokens that show. `output` is by the description of each process.
pub(crate) fn find_leaks(
    judge: Option<&Judge>,
    trace: &Trace,
    mut secrets: Vec<String>,
    output: Strings,
) -> Vec<String> {
    let mut texts: Vec<_> = output.into_iter().map(|(who, text)| (Offence::SecretInOutput, who, text)).collect();
    for entry in trace.entries(0) {
        match &entry.record {
            Record::Call(call) if call.method == Method::NodePublishVolume => {
                secrets.extend(tokens_in(call.request.decode().unwrap_or_default()))
            }
            // These two go into API objects that are no secrets.
            Record::Work(work)
                if matches!(work.call.method, Method::CreateVolume | Method::ControllerPublishVolume) =>
            {
                let offence = Offence::SecretInResponse(work.call.method);
                texts
                    .extend(work.response.iter().map(|response| (offence, String::new(), response.json().to_string())));
            }
            _ => {}
        }
    }
    let shows = |secret: &String| {
        let mut lines =
            texts.iter().flat_map(|(offence, who, text)| text.lines().map(move |line| (offence, who, line)));
        let Some((offence, path, line)) = lines.find(|(.., line)| line.contains(secret)) else { return false };
        let about =
            Particulars { path, found: &trace.mask(line).chars().take(300).collect::<String>(), ..Default::default() };
        judge.inspect(|judge| judge.with(|checker| checker.violate(*offence, Blame::Driver, about)));
        true
    };
    secrets.into_iter().sorted().dedup().filter(|secret| secret.len() >= SHORTEST_SOUGHT_SECRET).filter(shows).collect()
}
