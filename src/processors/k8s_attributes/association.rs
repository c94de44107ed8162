//! `pod_association`: which pod a resource belongs to. Rules are tried in turn until one finds it.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;

use crate::cluster::{Pod, PodField, Pods, Scope};
use crate::config::{Section, suggest};
use crate::otlp::{Group, Resource};

/// Attributes besides `k8s.pod.ip` in which senders put their address.
const ADDRESS_KEYS: [&str; 2] = ["ip", "host.name"];

pub struct Association {
    rules: Vec<Rule>,
    /// The default rules never pick a pod other than the one that the resource names.
    is_default: bool,
}

/// All sources must be present and agree. The first leads to a pod, and the others check it.
struct Rule(Vec<Source>);

#[derive(Clone, Copy)]
enum Source {
    Connection,
    Address(&'static str),
    Field(PodField),
}

#[derive(Deserialize)]
struct SourceConfig {
    from: From,
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum From {
    Connection,
    ResourceAttribute,
}

impl Association {
    pub fn read(config: &Section<'_>) -> Self {
        let rules: Vec<_> = config.items().iter().filter_map(Rule::read).collect();
        if !rules.is_empty() {
            return Self { rules, is_default: false };
        }
        let by_identity = [Source::Field(PodField::Uid), Source::Field(PodField::Name)];
        let by_address = [PodField::Ip.key(), "ip"].map(Source::Address);
        let sources = by_identity
            .into_iter()
            .chain(by_address)
            .chain([Source::Connection, Source::Address("host.name")]);
        Self { rules: sources.map(|source| Rule(vec![source])).collect(), is_default: true }
    }

    pub fn find(&self, group: &Group, pods: &Pods, scope: &Scope) -> Option<Arc<Pod>> {
        self.rules.iter().find_map(|Rule(sources)| {
            let fits = |pod: &Pod| {
                scope.contains(pod)
                    && !(self.is_default && names_another_pod(&group.resource, pod))
                    && sources.iter().all(|source| source.agrees(group, pod))
            };
            match sources[0] {
                Source::Field(PodField::Uid) => pods.by_uid(group.resource.text(PodField::Uid.key())?, fits),
                Source::Field(_) => pods.by_name(group.resource.text(PodField::Name.key())?, fits),
                source => pods.by_address(source.address(group)?, fits),
            }
        })
    }
}

impl Rule {
    fn read(config: &Section<'_>) -> Option<Self> {
        let at_sources = config.child("sources");
        let sources: Vec<_> = at_sources.items().iter().map(Source::read).collect();
        let mut sources: Vec<_> = sources.into_iter().collect::<Option<_>>()?;
        let Some(lead) = sources.iter().position(|source| source.names_a_pod()) else {
            let help = "add a source for `k8s.pod.uid`, `k8s.pod.name`, `k8s.pod.ip` or the connection";
            at_sources.error("no source of this rule names a pod", help);
            return None;
        };
        sources.swap(0, lead);
        Some(Self(sources))
    }
}

impl Source {
    fn read(config: &Section<'_>) -> Option<Self> {
        let SourceConfig { from, name } = config.read()?;
        let at_name = config.child("name");
        let From::ResourceAttribute = from else {
            if name.is_some() {
                at_name.warning("a connection has no name, so this has no effect", "remove it");
            }
            return Some(Self::Connection);
        };
        let fields = PodField::ALL.iter().filter(|field| !field.is_of_container());
        let known = fields.map(|&field| {
            (field.key(), if field == PodField::Ip { Self::Address(field.key()) } else { Self::Field(field) })
        });
        let known = known.chain(ADDRESS_KEYS.map(|key| (key, Self::Address(key))));
        let name = name.unwrap_or_default();
        let source = known.clone().find(|(key, _)| *key == name);
        if source.is_none() {
            at_name.error(
                format!("a pod cannot be found by `{name}`"),
                suggest(&name, known.map(|(key, _)| key)),
            );
        }
        source.map(|(_, source)| source)
    }

    fn names_a_pod(self) -> bool {
        matches!(self, Self::Connection | Self::Address(_) | Self::Field(PodField::Uid | PodField::Name))
    }

    fn address(self, group: &Group) -> Option<IpAddr> {
        match self {
            Self::Connection => group.origin.peer,
            Self::Address(key) => {
                group.resource.text(key)?.parse().ok().map(|address: IpAddr| address.to_canonical())
            }
            Self::Field(_) => None,
        }
    }

    fn agrees(self, group: &Group, pod: &Pod) -> bool {
        match self {
            // Names are unique only within a namespace.
            Self::Field(PodField::Name) if contradicts(&group.resource, pod, PodField::Namespace) => false,
            Self::Field(field) => {
                group.resource.text(field.key()).is_some_and(|text| pod.text(field) == Some(text))
            }
            // Data that names another pod has been forwarded, and the connection is the forwarder's.
            Self::Connection if names_another_pod(&group.resource, pod) => false,
            Self::Connection | Self::Address(_) => {
                self.address(group).is_some_and(|address| pod.addresses.contains(&address))
            }
        }
    }
}

/// A UID settles it. Without one, the name must not differ.
fn names_another_pod(resource: &Resource, pod: &Pod) -> bool {
    contradicts(
        resource,
        pod,
        if resource.text(PodField::Uid.key()).is_some() { PodField::Uid } else { PodField::Name },
    )
}

fn contradicts(resource: &Resource, pod: &Pod, field: PodField) -> bool {
    resource.text(field.key()).zip(pod.text(field)).is_some_and(|(said, known)| said != known)
}
