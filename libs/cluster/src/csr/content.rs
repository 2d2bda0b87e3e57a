//! The PKCS #10 request inside a CSR. Whatever the signer's parser might read differently is refused.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::{OID_X509_COMMON_NAME, OID_X509_ORGANIZATION_NAME};
use x509_parser::prelude::FromDer;

use crate::certificate::host;

/// A kubelet's is under 2 KiB.
const LARGEST: usize = 16 * 1024;

/// What a request asks a certificate to say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    /// The subject's attributes, such as `O=system:nodes`, in order.
    pub subject: Vec<String>,
    /// The DNS names among its alternative names.
    pub dns_names: Vec<String>,
    /// The IP addresses among them.
    pub ips: Vec<IpAddr>,
    /// Whether it has alternative names of any other kind.
    pub has_other_names: bool,
    /// Whether its key signed it.
    pub is_signed: bool,
}

impl Content {
    /// Reads one PEM block with nothing around it.
    pub fn parse(pem: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(pem)
            .ok()
            .filter(|text| text.len() <= LARGEST)?
            .trim();
        let body = text
            .strip_prefix("-----BEGIN CERTIFICATE REQUEST-----")?
            .strip_suffix("-----END CERTIFICATE REQUEST-----")?;
        Self::from_der(
            &BASE64_STANDARD
                .decode(body.replace(['\r', '\n'], ""))
                .ok()?,
        )
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let (_, request) = X509CertificationRequest::from_der(der)
            .ok()
            .filter(|(rest, _)| rest.is_empty())?;
        let info = &request.certification_request_info;
        let mut content = Self {
            is_signed: request.verify_signature().is_ok(),
            ..Self::default()
        };
        for attribute in info.subject.iter_attributes() {
            let kind = match attribute.attr_type() {
                oid if *oid == OID_X509_COMMON_NAME => "CN".to_owned(),
                oid if *oid == OID_X509_ORGANIZATION_NAME => "O".to_owned(),
                oid => oid.to_id_string(),
            };
            content
                .subject
                .push(format!("{kind}={}", attribute.as_str().ok()?));
        }
        for attribute in info.iter_attributes() {
            let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute()
            else {
                return None;
            };
            for extension in &requested.extensions {
                match extension.parsed_extension() {
                    ParsedExtension::SubjectAlternativeName(names) => names
                        .general_names
                        .iter()
                        .for_each(|name| content.add(name)),
                    ParsedExtension::ParseError { .. } => return None,
                    // The signer copies no other extension.
                    _ => {}
                }
            }
        }
        Some(content)
    }

    fn add(&mut self, name: &GeneralName<'_>) {
        match (name, host(name).and_then(|text| text.parse().ok())) {
            (GeneralName::DNSName(name), _) => self.dns_names.push((*name).to_owned()),
            (_, Some(ip)) => self.ips.push(ip),
            _ => self.has_other_names = true,
        }
    }

    pub(super) fn common_name(&self) -> Option<&str> {
        self.subject
            .iter()
            .find_map(|attribute| attribute.strip_prefix("CN="))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rcgen::{
        CertificateParams, CertificateSigningRequest, DistinguishedName, DnType, KeyPair, SanType,
    };

    use super::*;

    fn request(names: &[&str], other: Option<SanType>) -> CertificateSigningRequest {
        let mut parameters =
            CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())
                .unwrap();
        parameters.subject_alt_names.extend(other);
        parameters.distinguished_name = DistinguishedName::new();
        parameters
            .distinguished_name
            .push(DnType::OrganizationName, "system:nodes");
        parameters
            .distinguished_name
            .push(DnType::CommonName, "system:node:n");
        parameters
            .serialize_request(&KeyPair::generate().unwrap())
            .unwrap()
    }

    #[test]
    fn a_request_gives_its_subject_and_each_kind_of_name() {
        let pem = request(&["n", "10.0.0.5", "fd00:0::5"], None)
            .pem()
            .unwrap();
        let expected = Content {
            subject: vec!["O=system:nodes".into(), "CN=system:node:n".into()],
            dns_names: vec!["n".into()],
            ips: vec!["10.0.0.5".parse().unwrap(), "fd00::5".parse().unwrap()],
            has_other_names: false,
            is_signed: true,
        };
        assert_eq!(Content::parse(pem.as_bytes()), Some(expected));
        let with_uri = request(&[], Some(SanType::URI("spiffe://a".try_into().unwrap())));
        assert!(Content::from_der(with_uri.der()).unwrap().has_other_names);
        for odd in [
            format!("{pem}{pem}"),
            format!("note\n{pem}"),
            pem.replace(" REQUEST", ""),
            String::new(),
        ] {
            assert_eq!(Content::parse(odd.as_bytes()), None, "{odd}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_request_never_panics_or_passes_for_another(
            edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
            cut in prop::option::of(any::<prop::sample::Index>()),
        ) {
            let mut der = request(&["n", "10.0.0.5"], None).der().to_vec();
            let (original, length) = (Content::from_der(&der), der.len());
            edits.iter().for_each(|(at, byte)| der[at.index(length)] = *byte);
            der.truncate(cut.map_or(length, |at| at.index(length)));
            let damaged = Content::from_der(&der).filter(|content| content.is_signed);
            prop_assert!(damaged.is_none() || damaged == original);
        }

        #[test]
        fn noise_is_no_request(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            prop_assert_eq!((Content::parse(&bytes), Content::from_der(&bytes)), (None, None));
        }
    }
}
