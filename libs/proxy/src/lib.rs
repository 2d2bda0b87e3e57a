//! Chooses the proxy for an API server or for NATS, by the rules that kubectl has from Go.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// Returns the proxy for `server`: a kubeconfig's own `proxy-url`, or else the environment's.
///
/// An error never quotes the proxy's URL, which may hold a password.
pub fn for_server(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, String> {
    // NO_PROXY does not apply to a cluster's own proxy.
    if let Some(url) = proxy_url.filter(|url| !url.is_empty()) {
        return parse(url, "its proxy-url").map(Some);
    }

    let either_case = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .iter()
            .filter_map(|name| variable(name))
            .find(|value| !value.is_empty())
    };
    let (name, default_port) = match server.scheme_str() {
        Some("http") => ("HTTP_PROXY", 80),
        _ => ("HTTPS_PROXY", 443),
    };
    let Some(url) = either_case(name) else {
        return Ok(None);
    };

    let host = server.host().unwrap_or_default();
    let host = host.trim_matches(['[', ']']).to_lowercase();
    let target = Target {
        ip: host.parse().ok().map(|ip: IpAddr| ip.to_canonical()),
        host,
        port: server.port_u16().unwrap_or(default_port).to_string(),
    };
    let no_proxy = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if target.is_local()
        || no_proxy
            .split(',')
            .any(|entry| target.matches(entry.trim()))
    {
        return Ok(None);
    }
    parse(&url, &format!("the variable {name}")).map(Some)
}

/// Returns whether a Go program with these environment variables would use a proxy for `url`.
pub fn uses_proxy(url: &str, variable: impl Fn(&str) -> Option<String>) -> bool {
    url.parse()
        .is_ok_and(|server| for_server(&server, None, variable) != Ok(None))
}

/// Returns a proxy's `HOST:PORT`, without its user and password.
pub fn address(proxy: &Uri) -> &str {
    let authority = proxy.authority().map_or("", |it| it.as_str());
    authority.rsplit('@').next().unwrap_or_default()
}

/// Parses a proxy's URL, and fills in the scheme and the port that it may leave out.
fn parse(url: &str, origin: &str) -> Result<Uri, String> {
    let invalid = || {
        format!(
            "{origin} is not a valid proxy URL; use the form SCHEME://[USER:PASSWORD@]HOST:PORT, \
             with the scheme http, https or socks5"
        )
    };

    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let scheme = scheme.to_lowercase();
    let default_port = match scheme.as_str() {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" => 1080,
        _ => return Err(invalid()),
    };
    // The password ends at the last `@`, but kube looks for the first.
    let (login, address) = match rest.rsplit_once('@') {
        Some((login, address)) => (login.replace('@', "%40") + "@", address),
        None => (String::new(), rest),
    };

    let address: Uri = format!("http://{address}").parse().map_err(|_| invalid())?;
    let host = address.host().ok_or_else(invalid)?;
    let port = address.port_u16().unwrap_or(default_port);
    let url = format!("{scheme}://{login}{host}:{port}");
    url.parse().map_err(|_| invalid())
}

/// The server's address, in the forms that entries of `NO_PROXY` are compared with.
struct Target {
    host: String,
    ip: Option<IpAddr>,
    port: String,
}

impl Target {
    fn is_local(&self) -> bool {
        self.host == "localhost" || self.ip.is_some_and(|ip| ip.is_loopback())
    }

    /// Returns whether one entry of `NO_PROXY` covers the server. A malformed one covers nothing.
    fn matches(&self, entry: &str) -> bool {
        if entry == "*" {
            return true;
        }
        if let Ok(range) = entry.parse::<IpNet>() {
            return self.ip.is_some_and(|ip| range.contains(&ip));
        }

        let is_bare_ip = entry.parse::<IpAddr>().is_ok();
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) if !is_bare_ip => (host.trim_matches(['[', ']']), port),
            _ => (entry, ""),
        };
        let has_port = port.is_empty() || port == self.port;
        !host.is_empty() && has_port && self.has_host(host)
    }

    fn has_host(&self, pattern: &str) -> bool {
        if let Some(ip) = self.ip {
            return pattern
                .parse()
                .is_ok_and(|it: IpAddr| it.to_canonical() == ip);
        }
        match pattern.strip_prefix("*.").or(pattern.strip_prefix('.')) {
            Some(domain) => self.host.ends_with(&format!(".{domain}")),
            None => self.host == pattern || self.host.ends_with(&format!(".{pattern}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(server: &str, proxy: &str, no_proxy: &str) -> Result<Option<String>, String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some(proxy.to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        let proxy = for_server(&server.parse().unwrap(), None, variable)?;
        Ok(proxy.map(|proxy| proxy.to_string()))
    }

    #[test]
    fn an_ipv6_server_is_matched_by_address_port_or_range() {
        for (no_proxy, is_direct) in [
            ("fd00::1", true),
            ("[fd00::1]:6443", true),
            ("[fd00::1]:443", false),
            ("fd00::/64", true),
            ("fd00::2", false),
        ] {
            let proxy = choose("https://[fd00::1]:6443", "p:1", no_proxy).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{no_proxy}");
        }
    }

    #[test]
    fn a_proxys_url_is_completed_and_a_bad_one_is_not_quoted() {
        let parsed = |proxy| choose("https://api", proxy, "");

        assert_eq!(parsed("p").unwrap().unwrap(), "http://p:80/");
        assert_eq!(
            parsed("socks5://ann:a@b@p/").unwrap().unwrap(),
            "socks5://ann:a%40b@p:1080/"
        );
        let error = parsed("ftp://ann:hunter2@p").unwrap_err();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"));
    }
}
