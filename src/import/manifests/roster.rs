//! Which pods and workloads are played, and under what names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use csilab_cluster::objects::RestartPolicy;
use k8s_openapi::api::core::v1::Pod;

use super::account::Remark;
use super::owners::Owner;
use super::pods::Template;
use super::shelf::{Found, Subject};
use super::unit::{Ending, Shape, Unit};
use super::workloads::{Workload, phase};
use super::{Importer, names};

const LONGEST_WORKLOAD_NAME: usize = 52;

impl Importer<'_> {
    /// `of_drivers` has the sources of the workloads that are a driver, and so do not use one.
    pub(super) fn units(&mut self, of_drivers: &BTreeSet<String>) -> Vec<Unit> {
        let (objects, mut units, mut taken) = (self.objects, Vec::new(), BTreeSet::new());
        let mut seen = BTreeMap::<Owner, Vec<&Found<Pod>>>::new();
        for pod in objects.pods.iter() {
            seen.entry(objects.top_owner(pod).unwrap_or(("Pod", pod.given.clone()))).or_default().push(pod);
        }
        for workload in objects.workloads().into_iter().filter(|it| !of_drivers.contains(it.subject.source)) {
            let Workload { kind, subject, meta, claim_templates, .. } = workload;
            let is_workload = !matches!(workload.shape, Shape::Pods(_));
            let name = free_name(subject.given, is_workload, workload.numbers.clone(), &taken);
            let numbered = |numbers: Range<u32>| numbers.map(|number| format!("{name}-{number}")).collect();
            let pods = workload.numbers.clone().map_or(vec![name.clone()], numbered);
            let seen = seen.get(&(kind, subject.given.into())).map_or(&[][..], Vec::as_slice);
            let subject = Subject { name: &name, ..subject };
            let template =
                workload.spec.map(|spec| Template { subject, meta, spec, pods: &pods, seen, claim_templates });
            let Some(template) = template.filter(Template::bears_on_volumes) else {
                self.account.leave_out(kind);
                continue;
            };
            if workload.owner.is_some() {
                self.account.leave_to_owner(kind);
                continue;
            } else if !self.is_selected(template) {
                continue;
            }
            let Some(mut unit) = self.unit(template) else { continue };
            if name != subject.given {
                let cause =
                    if name.contains("-alt") { "another has its name" } else { "a scenario cannot have its name" };
                self.account.say(Remark::Changed, subject.source, format!("it is called {name}, since {cause}"));
            }
            workload.change.inspect(|change| self.account.say(Remark::Changed, subject.source, change));
            self.account.name_fields(subject.source, &workload.unplayed);
            (unit.shape, unit.is_pod) = (workload.shape, kind == "Pod");
            unit.was_pending = !seen.is_empty() && seen.iter().all(|pod| phase(pod) == Some("Pending"));
            unit.pod.restart_policy = match unit.shape {
                Shape::Pods(Some(Ending::Success)) => unit.pod.restart_policy.or(Some(RestartPolicy::Never)),
                Shape::Pods(Some(Ending::Failure)) => Some(RestartPolicy::Never),
                _ => unit.pod.restart_policy.filter(|_| !is_workload),
            };
            // A workload may later have any number.
            taken.extend(pods.iter().cloned().chain([name.clone()]).chain(is_workload.then(|| format!("{name}-"))));
            units.push(unit);
        }
        units
    }
}

fn free_name(given: &str, is_workload: bool, numbers: Option<Range<u32>>, taken: &BTreeSet<String>) -> String {
    let short = |name: &str| names::beside(name, &names::label(names::bare(name), LONGEST_WORKLOAD_NAME));
    let fit = |name: &str| if numbers.is_some() { short(name) } else { name.into() };
    let is_a_workloads =
        |name: &str| names::numbered(name).is_some_and(|(stem, _)| taken.contains(&format!("{stem}-")));
    let is_taken = |name: &str| {
        let name = fit(name);
        let mut pods = numbers.clone().into_iter().flatten().map(|number| format!("{name}-{number}"));
        taken.contains(&name) || (!is_workload && is_a_workloads(&name)) || pods.any(|pod| taken.contains(&pod))
    };
    fit(&names::fresh(given, is_taken))
}
