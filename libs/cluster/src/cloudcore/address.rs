//! Where hosts reach cloudcore.

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Cloudcore;

/// cloudcore's ports, as seen from one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    /// For edge nodes' WebSocket.
    pub hub: u16,
    /// For certificates.
    pub cert: u16,
    /// For logs and stats; `None` unless cloudStream is on and exposed.
    pub tunnel: Option<u16>,
}

impl Cloudcore {
    /// The address that hosts should dial. An advertised one comes first, since only those are in its certificate.
    pub fn address(&self) -> Option<(String, Ports)> {
        let hub = &self.modules.cloud_hub;
        let advertised = [&hub.advertise_address, &hub.dns_names]
            .into_iter()
            .flatten()
            .flatten()
            .flatten();
        let host = advertised
            .cloned()
            .chain(self.services.iter().flat_map(public_addresses))
            .find(|host| !host.is_empty())?;
        let by_own_address = self
            .services
            .iter()
            .find(|service| public_addresses(service).contains(&host));
        let ports = by_own_address
            .and_then(|service| self.through(service, |port| Some(port.port)))
            .or_else(|| self.node_ports())
            .unwrap_or_else(|| self.own_ports());
        Some((host, ports))
    }

    /// The ports that go with a WebSocket port that the user gave.
    pub fn ports_beside(&self, hub: u16) -> Ports {
        let exposed = self
            .services
            .iter()
            .filter_map(|service| self.through(service, |port| Some(port.port)));
        let found = self
            .node_ports()
            .into_iter()
            .chain([self.own_ports()])
            .chain(exposed)
            .find(|ports| ports.hub == hub);
        found.unwrap_or(Ports {
            hub,
            ..self.own_ports()
        })
    }

    fn own_ports(&self) -> Ports {
        let (hub, stream) = (&self.modules.cloud_hub, &self.modules.cloud_stream);
        Ports {
            hub: hub.websocket.port.unwrap_or(10000),
            cert: hub.https.port.unwrap_or(10002),
            tunnel: stream.enable.then(|| stream.tunnel_port.unwrap_or(10004)),
        }
    }

    fn node_ports(&self) -> Option<Ports> {
        let is_node_port = |service: &&Service| {
            service
                .spec
                .as_ref()
                .is_some_and(|spec| spec.type_.as_deref() == Some("NodePort"))
        };
        self.services
            .iter()
            .filter(is_node_port)
            .find_map(|service| self.through(service, |port| port.node_port))
    }

    /// Maps cloudcore's own ports to those that a Service exposes.
    fn through(&self, service: &Service, outer: fn(&ServicePort) -> Option<i32>) -> Option<Ports> {
        let ports = service.spec.as_ref()?.ports.as_ref()?;
        let find = |name: &str, own: u16| {
            let leads_there = |port: &&ServicePort| {
                port.name.as_deref() == Some(name)
                    || port.target_port == Some(IntOrString::Int(own.into()))
            };
            u16::try_from(outer(ports.iter().find(leads_there)?)?).ok()
        };
        let own = self.own_ports();
        Some(Ports {
            hub: find("cloudhub", own.hub)?,
            cert: find("cloudhub-https", own.cert).unwrap_or(own.cert),
            tunnel: own.tunnel.and_then(|tunnel| find("tunnelport", tunnel)),
        })
    }
}

/// A cluster IP is left out: no host reaches it before it has joined.
fn public_addresses(service: &Service) -> Vec<String> {
    let ingress = service
        .status
        .as_ref()
        .and_then(|status| status.load_balancer.as_ref()?.ingress.clone());
    let external = service
        .spec
        .as_ref()
        .and_then(|spec| spec.external_ips.clone());
    let balanced = ingress
        .into_iter()
        .flatten()
        .filter_map(|ingress| ingress.ip.or(ingress.hostname));
    balanced.chain(external.into_iter().flatten()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn service(kind: &str, ingress: serde_json::Value) -> Service {
        let ports = json!([
            {"name": "cloudhub", "port": 443, "nodePort": 30000},
            {"name": "cloudhub-https", "port": 8443, "nodePort": 30002},
            {"name": "other", "port": 9000, "targetPort": 10004, "nodePort": 30004},
        ]);
        let object = json!({"spec": {"type": kind, "ports": ports}, "status": {"loadBalancer": {"ingress": ingress}}});
        serde_json::from_value(object).unwrap()
    }

    fn cloudcore(hub: &str, services: Vec<Service>) -> Cloudcore {
        let config = format!("modules:\n  cloudStream: {{enable: true}}\n  cloudHub:\n    {hub}");
        Cloudcore {
            modules: super::super::modules(&config),
            services,
            ..Cloudcore::default()
        }
    }

    fn address(hub: &str, services: Vec<Service>) -> Option<String> {
        let (host, Ports { hub, cert, tunnel }) = cloudcore(hub, services).address()?;
        Some(format!("{host} {hub} {cert} {}", tunnel?))
    }

    #[test]
    fn the_advertised_address_wins_and_takes_the_ports_of_its_way_in() {
        let advertised = "advertiseAddress: [192.0.2.1]";
        let balancer = |ip| vec![service("LoadBalancer", json!([{"ip": ip}]))];
        assert_eq!(
            address(advertised, vec![service("ClusterIP", json!([]))]).unwrap(),
            "192.0.2.1 10000 10002 10004"
        );
        assert_eq!(
            address(advertised, vec![service("NodePort", json!([]))]).unwrap(),
            "192.0.2.1 30000 30002 30004"
        );
        assert_eq!(
            address(advertised, balancer("192.0.2.1")).unwrap(),
            "192.0.2.1 443 8443 9000"
        );
        assert_eq!(
            address(advertised, balancer("192.0.2.9")).unwrap(),
            "192.0.2.1 10000 10002 10004"
        );
    }

    #[test]
    fn without_one_the_first_ingress_is_used() {
        let blank = "advertiseAddress:\n    - \n    dnsNames:";
        let services = vec![service(
            "LoadBalancer",
            json!([{"hostname": "edge.example"}, {"ip": "192.0.2.2"}]),
        )];
        assert_eq!(
            address(blank, services).unwrap(),
            "edge.example 443 8443 9000"
        );
        assert_eq!(address(blank, vec![service("ClusterIP", json!([]))]), None);
    }

    #[test]
    fn a_given_node_port_brings_its_siblings() {
        let cloudcore = cloudcore("{}", vec![service("NodePort", json!([]))]);
        assert_eq!(
            cloudcore.ports_beside(30000),
            Ports {
                hub: 30000,
                cert: 30002,
                tunnel: Some(30004)
            }
        );
        assert_eq!(
            cloudcore.ports_beside(1234),
            Ports {
                hub: 1234,
                cert: 10002,
                tunnel: Some(10004)
            }
        );
    }
}
