//! Checks the headers `Host` and `Origin`, so that another website can't use a visitor's browser.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::{Host, Url};

/// The names under which the console may be reached.
pub(crate) struct Origins {
    /// The URL of the address that the console listens on.
    own: Url,
    public: Option<Url>,
}

impl Origins {
    pub(crate) fn new(
        mut address: SocketAddr,
        has_tls: bool,
        public: Option<Url>,
    ) -> io::Result<Self> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let scheme = if has_tls { "https" } else { "http" };
        let own = format!("{scheme}://{address}")
            .parse()
            .map_err(io::Error::other)?;
        Ok(Self { own, public })
    }

    /// Returns the URL that users are given.
    pub(crate) fn url(&self) -> &Url {
        self.public.as_ref().unwrap_or(&self.own)
    }

    /// Returns whether a request with these headers is for the console, and from one of its pages.
    ///
    /// The port in `Host` may be any, since a tunnel changes it. It is the name that DNS rebinding fakes.
    pub(crate) fn allow(&self, host: &str, origin: Option<&str>) -> bool {
        let Ok(requested) = Url::parse(&format!("{}://{host}", self.own.scheme())) else {
            return false;
        };
        let is_known = |url: &Url| url.host() == requested.host();
        let is_own_host = is_loopback(&requested) || is_known(&self.own) || is_known(self.url());

        let is_own_origin = |origin: &str| {
            let own = [Some(&requested), self.public.as_ref()];
            own.into_iter()
                .flatten()
                .any(|url| url.origin().ascii_serialization() == origin)
        };
        is_own_host && requested.username().is_empty() && origin.is_none_or(is_own_origin)
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => IpAddr::from(address).is_loopback(),
        Some(Host::Ipv6(address)) => IpAddr::from(address).is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(address: &str, public: Option<&str>) -> Origins {
        let public = public.map(|url| url.parse().unwrap());
        Origins::new(address.parse().unwrap(), false, public).unwrap()
    }

    #[test]
    fn only_the_consoles_own_names_are_allowed_as_the_host() {
        let local = origins("10.0.0.5:8080", None);
        for host in [
            "localhost:9000",
            "127.0.0.1:8080",
            "[::1]:8080",
            "10.0.0.5:8080",
        ] {
            assert!(local.allow(host, None), "{host}");
        }
        for host in [
            "",
            "example.com",
            "localhost.example.com",
            "example.com@localhost",
            "10.0.0.6",
        ] {
            assert!(!local.allow(host, None), "{host}");
        }
    }

    #[test]
    fn an_origin_must_be_that_of_the_requested_page() {
        let local = origins("127.0.0.1:8080", None);
        assert!(local.allow("localhost:8080", Some("http://localhost:8080")));
        for origin in [
            "null",
            "http://localhost:3000",
            "https://localhost:8080",
            "http://example.com",
        ] {
            assert!(!local.allow("localhost:8080", Some(origin)), "{origin}");
        }
    }

    #[test]
    fn behind_a_proxy_the_public_url_is_allowed_and_announced() {
        let proxied = origins("0.0.0.0:8080", Some("https://fleet.example.com"));
        for host in ["fleet.example.com", "127.0.0.1:8080"] {
            assert!(proxied.allow(host, Some("https://fleet.example.com")));
        }
        assert_eq!(proxied.url().as_str(), "https://fleet.example.com/");
        assert_eq!(
            origins("0.0.0.0:8080", None).url().as_str(),
            "http://127.0.0.1:8080/"
        );
    }
}
