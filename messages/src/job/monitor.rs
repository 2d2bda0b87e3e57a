//! The `Monitor` job.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{repeated_names, repeated_places};
use super::{Common, Reach, Target, is_default};
use crate::document::Problem;
use crate::value::{Address, Invalid, Ip, KubeUser, NodeName, SiteName, choice};

choice!(
    /// How far a machine is followed.
    Until, "a stage to wait for" {
        /// Until its Node is Ready.
        Ready = "ready",
        /// Until it also has its serving certificate.
        Serving = "serving",
    }
);

/// Follows machines that join by other means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Monitor {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How far each machine is followed. The default is ready, and with approveCsrs serving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
    /// Approves the machines' CSRs that pass every rule. Each machine then needs its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_csrs: bool,
    /// The user who asks for the machines' first client certificates. Without it, only serving CSRs are approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bootstrapper: Option<KubeUser>,
    /// The site whose agents probe a machine that names none. The default is named after the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// The machines to follow.
    #[schemars(length(min = 1))]
    pub machines: Vec<Newcomer>,
}

impl Monitor {
    /// A kubelet asks for its serving certificate at about the time that it turns Ready, so approval waits for that.
    pub fn until(&self) -> Until {
        self.until.unwrap_or(if self.approve_csrs {
            Until::Serving
        } else {
            Until::Ready
        })
    }

    pub(super) fn targets(&self) -> Vec<Target> {
        let default = self
            .site
            .clone()
            .unwrap_or_else(|| self.common.default_site());
        let target = |Newcomer {
                          name,
                          address,
                          site,
                          ..
                      }: &Newcomer| {
            let address = address.unwrap_or(Ip(Ipv4Addr::UNSPECIFIED.into()));
            Target::at(
                &(&address).into(),
                name.as_ref(),
                &Reach {
                    site: site.clone(),
                    ..Reach::default()
                },
                &default,
            )
        };
        self.machines.iter().map(target).collect()
    }

    /// `positions` gives each machine's place in the file.
    pub(super) fn problems(&self, positions: &[usize]) -> Vec<Problem> {
        let names = self.machines.iter().map(|machine| machine.name.as_ref());
        let places = self
            .targets()
            .into_iter()
            .zip(&self.machines)
            .map(|(target, machine)| {
                (
                    target.site,
                    machine
                        .address
                        .map_or(target.title, |address| address.to_string()),
                    0,
                )
            });
        let repeats = [
            repeated_names("machines", names, positions),
            repeated_places("machines", places, positions),
        ];
        [
            self.unused_settings(),
            self.lacking_names(positions),
            repeats.concat(),
        ]
        .concat()
    }

    fn unused_settings(&self) -> Vec<Problem> {
        let is_idle = self.bootstrapper.is_some() && !self.approve_csrs;
        Problem::those_that_hold([
            (
                "concurrency",
                self.common.concurrency.is_some(),
                "all machines are followed at once; remove this",
            ),
            (
                "dryRun",
                self.common.dry_run,
                "a Monitor has no dry run; without approveCsrs it changes nothing",
            ),
            (
                "bootstrapper",
                is_idle,
                "this is used only to approve CSRs; turn that on too",
            ),
        ])
    }

    fn lacking_names(&self, positions: &[usize]) -> Vec<Problem> {
        let mut sites_at = HashMap::<_, HashSet<_>>::new();
        for machine in &self.machines {
            sites_at
                .entry(machine.address)
                .or_default()
                .insert(&machine.site);
        }
        let problem = |(machine, position): (&Newcomer, &usize)| {
            let (field, message) = match machine.address {
                _ if machine.name.is_some() => return None,
                None => ("", "give its address, its name or both"),
                _ if self.approve_csrs => (
                    ".name",
                    "a CSR is approved only for a name that you give; write NAME=IP, or add name",
                ),
                // Sites reuse addresses, and a Node does not say which site it is in.
                address if sites_at[&address].len() > 1 => (
                    ".name",
                    "a machine of another site has the same address; give this one's name",
                ),
                _ => return None,
            };
            Some(Problem::new(
                format!("machines[{position}]{field}"),
                message,
            ))
        };
        self.machines
            .iter()
            .zip(positions)
            .filter_map(problem)
            .collect()
    }
}

/// A machine that is joining.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Newcomer {
    /// Its Node's name. The default is that of the Node with its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<NodeName>,
    /// Its IP address. Without one it is not probed, and only a Node that is newer than the job counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Ip>,
    /// Further IP addresses and DNS names that its serving certificate may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_addresses: Vec<Address>,
    /// The site whose agents probe it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
}

impl Newcomer {
    /// A machine that is known by its name, and perhaps by its address.
    pub fn named(name: NodeName, address: Option<Ip>) -> Self {
        Self {
            name: Some(name),
            address,
            other_addresses: Vec::new(),
            site: None,
        }
    }
}

impl std::str::FromStr for Newcomer {
    type Err = Invalid;

    /// Reads `[NAME=]IP[,ADDRESS]...`, or `NAME=` alone.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (name, rest) = text
            .split_once('=')
            .map_or((None, text), |(name, rest)| (Some(name), rest));
        let mut addresses = rest.split(',');
        Ok(Self {
            name: name.map(str::parse).transpose()?,
            address: addresses
                .next()
                .filter(|_| name.is_none() || !rest.is_empty())
                .map(str::parse)
                .transpose()?,
            other_addresses: addresses.map(str::parse).collect::<Result<_, _>>()?,
            site: None,
        })
    }
}
