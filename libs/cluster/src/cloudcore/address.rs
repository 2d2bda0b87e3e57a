//! The address and ports at which hosts reach cloudcore.

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Cloudcore;

const DEFAULT_HUB_PORT: u16 = 10000;
const DEFAULT_CERT_PORT: u16 = 10002;
const DEFAULT_TUNNEL_PORT: u16 = 10004;

/// cloudcore's ports, as seen from one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    /// The port for edge nodes' WebSocket connections.
    pub hub: u16,
    /// The port at which edge nodes get their certificates.
    pub cert: u16,
    /// The port for logs and stats; `None` unless cloudStream is on and exposed.
    pub tunnel: Option<u16>,
}

/// The way in which a host reaches a Service.
#[derive(Clone, Copy)]
enum Route {
    /// At the Service's own load balancer or external IP.
    ServiceAddress,
    /// At the address of any node.
    NodePort,
}

impl Cloudcore {
    /// Returns the host and ports that edge nodes should connect to.
    ///
    /// An advertised host comes before a Service's address, since only the advertised ones are in
    /// cloudcore's certificate.
    pub fn address(&self) -> Option<(String, Ports)> {
        let advertised = self.modules.cloud_hub.advertised_hosts();
        let of_services = self.services.iter().flat_map(external_addresses);
        let host = advertised
            .chain(of_services)
            .find(|host| !host.is_empty())?;

        let service_at_host = self
            .services
            .iter()
            .find(|service| external_addresses(service).contains(&host));
        let ports = service_at_host
            .and_then(|service| self.exposed_ports(service, Route::ServiceAddress))
            .or_else(|| self.node_ports())
            .unwrap_or_else(|| self.own_ports());
        Some((host.clone(), ports))
    }

    /// Returns the ports that go with a WebSocket port that the user gave.
    pub fn ports_beside(&self, hub: u16) -> Ports {
        let own = self.own_ports();

        let mut candidates = Vec::from_iter(self.node_ports());
        candidates.push(own);
        for service in &self.services {
            candidates.extend(self.exposed_ports(service, Route::ServiceAddress));
        }

        let found = candidates.into_iter().find(|ports| ports.hub == hub);
        found.unwrap_or(Ports { hub, ..own })
    }

    /// Returns the ports on which cloudcore itself listens.
    fn own_ports(&self) -> Ports {
        let hub = &self.modules.cloud_hub;
        let stream = &self.modules.cloud_stream;
        let tunnel_port = stream.tunnel_port.unwrap_or(DEFAULT_TUNNEL_PORT);

        Ports {
            hub: hub.websocket.port.unwrap_or(DEFAULT_HUB_PORT),
            cert: hub.https.port.unwrap_or(DEFAULT_CERT_PORT),
            tunnel: stream.enable.then_some(tunnel_port),
        }
    }

    fn node_ports(&self) -> Option<Ports> {
        self.services
            .iter()
            .filter(|service| is_node_port(service))
            .find_map(|service| self.exposed_ports(service, Route::NodePort))
    }

    /// Maps cloudcore's own ports to those of a Service, if that exposes the WebSocket.
    fn exposed_ports(&self, service: &Service, route: Route) -> Option<Ports> {
        let ports = service.spec.as_ref()?.ports.as_ref()?;
        let own = self.own_ports();

        Some(Ports {
            hub: route.port(ports, "cloudhub", own.hub)?,
            cert: route
                .port(ports, "cloudhub-https", own.cert)
                .unwrap_or(own.cert),
            tunnel: own
                .tunnel
                .and_then(|tunnel| route.port(ports, "tunnelport", tunnel)),
        })
    }
}

impl Route {
    /// Returns the outer port of the Service port that has this name or this target.
    fn port(self, ports: &[ServicePort], name: &str, target: u16) -> Option<u16> {
        let target = Some(IntOrString::Int(target.into()));
        let found = ports
            .iter()
            .find(|port| port.name.as_deref() == Some(name) || port.target_port == target)?;

        let outer = match self {
            Self::ServiceAddress => found.port,
            Self::NodePort => found.node_port?,
        };
        u16::try_from(outer).ok()
    }
}

fn is_node_port(service: &Service) -> bool {
    service.spec.as_ref().and_then(|spec| spec.type_.as_deref()) == Some("NodePort")
}

/// Returns a Service's load balancers and external IPs. Its cluster IP is left out, since no host
/// reaches that before it has joined.
fn external_addresses(service: &Service) -> Vec<&String> {
    let mut addresses = Vec::new();
    if let Some(status) = &service.status
        && let Some(load_balancer) = &status.load_balancer
    {
        for ingress in load_balancer.ingress.iter().flatten() {
            addresses.extend(ingress.ip.as_ref().or(ingress.hostname.as_ref()));
        }
    }
    if let Some(spec) = &service.spec {
        addresses.extend(spec.external_ips.iter().flatten());
    }
    addresses
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cloudcore::config::Modules;

    fn service(service_type: &str, ingress: Value) -> Service {
        let ports = json!([
            {"name": "cloudhub", "port": 443, "nodePort": 30000},
            {"name": "cloudhub-https", "port": 8443, "nodePort": 30002},
            {"name": "other", "port": 9000, "targetPort": 10004, "nodePort": 30004},
        ]);
        let object = json!({
            "spec": {"type": service_type, "ports": ports},
            "status": {"loadBalancer": {"ingress": ingress}},
        });
        serde_json::from_value(object).unwrap()
    }

    fn cloudcore(hub_yaml: &str, service: Service) -> Cloudcore {
        let yaml =
            format!("modules:\n  cloudStream: {{enable: true}}\n  cloudHub:\n    {hub_yaml}");
        Cloudcore {
            modules: Modules::parse(&yaml),
            services: vec![service],
            ..Cloudcore::default()
        }
    }

    fn address(hub_yaml: &str, service: Service) -> Option<String> {
        let (host, Ports { hub, cert, tunnel }) = cloudcore(hub_yaml, service).address()?;
        Some(format!("{host} {hub} {cert} {}", tunnel?))
    }

    #[test]
    fn the_advertised_address_wins_and_gets_the_ports_of_its_route() {
        let load_balancer = |ip| service("LoadBalancer", json!([{"ip": ip}]));

        for (service, expected) in [
            (
                service("ClusterIP", json!([])),
                "192.0.2.1 10000 10002 10004",
            ),
            (
                service("NodePort", json!([])),
                "192.0.2.1 30000 30002 30004",
            ),
            (load_balancer("192.0.2.1"), "192.0.2.1 443 8443 9000"),
            (load_balancer("192.0.2.9"), "192.0.2.1 10000 10002 10004"),
        ] {
            let found = address("advertiseAddress: [192.0.2.1]", service);
            assert_eq!(found.unwrap(), expected);
        }
    }

    #[test]
    fn without_an_advertised_address_the_first_ingress_is_used() {
        let blank = "advertiseAddress:\n    - \n    dnsNames:";
        let ingress = json!([{"hostname": "edge.example"}, {"ip": "192.0.2.2"}]);

        let found = address(blank, service("LoadBalancer", ingress));
        assert_eq!(found.unwrap(), "edge.example 443 8443 9000");
        assert_eq!(address(blank, service("ClusterIP", json!([]))), None);
    }

    #[test]
    fn a_given_node_port_selects_the_other_node_ports() {
        let cloudcore = cloudcore("{}", service("NodePort", json!([])));

        for (hub, cert, tunnel) in [(30000, 30002, Some(30004)), (1234, 10002, Some(10004))] {
            assert_eq!(cloudcore.ports_beside(hub), Ports { hub, cert, tunnel });
        }
    }
}
