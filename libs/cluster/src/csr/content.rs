//! The PKCS #10 request inside a CSR.
//!
//! Whatever the signer's parser might read differently from this one is refused.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::{OID_X509_COMMON_NAME, OID_X509_ORGANIZATION_NAME};
use x509_parser::prelude::FromDer;
use x509_parser::x509::AttributeTypeAndValue;

use crate::certificate::ip_address;

/// The largest request that is read. A kubelet's is under 2 KiB.
const MAX_PEM_BYTES: usize = 16 * 1024;

/// What a request asks a certificate to say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    /// The subject's attributes, such as `O=system:nodes`, in order.
    pub subject: Vec<String>,
    /// The DNS names among the alternative names.
    pub dns_names: Vec<String>,
    /// The IP addresses among the alternative names.
    pub ips: Vec<IpAddr>,
    /// Whether there are alternative names of any other kind.
    pub has_other_names: bool,
    /// Whether the request is signed by the key that it holds.
    pub is_signed: bool,
}

impl Content {
    /// Parses one PEM block with nothing around it.
    pub fn parse(pem: &[u8]) -> Option<Self> {
        if pem.len() > MAX_PEM_BYTES {
            return None;
        }

        let encoded = str::from_utf8(pem)
            .ok()?
            .trim()
            .strip_prefix("-----BEGIN CERTIFICATE REQUEST-----")?
            .strip_suffix("-----END CERTIFICATE REQUEST-----")?
            .replace(['\r', '\n'], "");
        Self::from_der(&BASE64_STANDARD.decode(encoded).ok()?)
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let (trailing, request) = X509CertificationRequest::from_der(der).ok()?;
        if !trailing.is_empty() {
            return None;
        }

        let info = &request.certification_request_info;
        let subject = info.subject.iter_attributes().map(format_attribute);
        let mut content = Self {
            subject: subject.collect::<Option<_>>()?,
            is_signed: request.verify_signature().is_ok(),
            ..Self::default()
        };

        for attribute in info.iter_attributes() {
            let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute()
            else {
                return None;
            };
            for extension in &requested.extensions {
                match extension.parsed_extension() {
                    ParsedExtension::SubjectAlternativeName(names) => {
                        content.add_alternative_names(&names.general_names);
                    }
                    ParsedExtension::ParseError { .. } => return None,
                    // The signer copies no other extension.
                    _ => {}
                }
            }
        }
        Some(content)
    }

    fn add_alternative_names(&mut self, names: &[GeneralName<'_>]) {
        for name in names {
            if let GeneralName::DNSName(dns_name) = name {
                self.dns_names.push((*dns_name).to_owned());
            } else if let Some(ip) = ip_address(name) {
                self.ips.push(ip);
            } else {
                self.has_other_names = true;
            }
        }
    }

    pub(super) fn common_name(&self) -> Option<&str> {
        self.subject
            .iter()
            .find_map(|attribute| attribute.strip_prefix("CN="))
    }
}

/// Formats an attribute of a subject as `TYPE=VALUE`. Returns `None` if its value is not text.
fn format_attribute(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let oid = attribute.attr_type();
    let value = attribute.as_str().ok()?;

    if *oid == OID_X509_COMMON_NAME {
        Some(format!("CN={value}"))
    } else if *oid == OID_X509_ORGANIZATION_NAME {
        Some(format!("O={value}"))
    } else {
        Some(format!("{}={value}", oid.to_id_string()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use rcgen::{
        CertificateParams, CertificateSigningRequest, DistinguishedName, DnType, KeyPair, SanType,
    };

    use super::*;

    fn request(names: &[&str], other_name: Option<SanType>) -> CertificateSigningRequest {
        let mut subject = DistinguishedName::new();
        subject.push(DnType::OrganizationName, "system:nodes");
        subject.push(DnType::CommonName, "system:node:n");

        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(names).unwrap();
        params.subject_alt_names.extend(other_name);
        params.distinguished_name = subject;
        params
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
    }

    #[test]
    fn anything_but_one_request_block_is_refused() {
        let pem = request(&["n"], None).pem().unwrap();

        for text in [
            format!("{pem}{pem}"),
            format!("note\n{pem}"),
            pem.replace(" REQUEST", ""),
            String::new(),
        ] {
            assert_eq!(Content::parse(text.as_bytes()), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 1000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_request_never_panics_or_passes_for_another(
            edits in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4),
            cut in prop::option::of(any::<Index>()),
        ) {
            let mut der = request(&["n", "10.0.0.5"], None).der().to_vec();
            let original = Content::from_der(&der);

            let length = der.len();
            for (at, byte) in edits {
                der[at.index(length)] = byte;
            }
            der.truncate(cut.map_or(length, |at| at.index(length)));

            let damaged = Content::from_der(&der).filter(|content| content.is_signed);
            prop_assert!(damaged.is_none() || damaged == original);
        }

        #[test]
        fn random_bytes_are_not_a_request(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            prop_assert_eq!(Content::parse(&bytes), None);
            prop_assert_eq!(Content::from_der(&bytes), None);
        }
    }
}
