//! Recognizes a table's columns by their titles.

use crate::inventory::draft::Draft;

/// What a column holds.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Column {
    Name,
    Address,
    /// A title such as `hostname`: the address if the table has names but no addresses, and
    /// otherwise the name.
    NameOrAddress,
    Port,
    User,
    Site,
    Credential,
    HostKey,
    Groups,
    /// A list of `KEY=VALUE` pairs.
    Labels,
    /// The value of the label with this key.
    Label(String),
    NodeIp,
    /// A list of `KEY=VALUE` pairs.
    KubeletArgs,
    /// The value of the kubelet flag with this name.
    KubeletArg(String),
    IgnorePreflightErrors,
    /// Recognized only to tell the user that it is not read.
    Password,
    Unknown,
}

impl Column {
    pub(super) fn from_title(title: &str) -> Self {
        if let Some((prefix, key)) = title.split_once([':', '.'])
            && prefix.trim().eq_ignore_ascii_case("label")
        {
            return Self::Label(key.trim().to_owned());
        }

        if let Some((prefix, flag)) = title.split_once(':')
            && normalize(prefix) == "kubeletarg"
        {
            return Self::KubeletArg(flag.trim().to_owned());
        }

        match normalize(title).trim_start_matches("ssh") {
            "name" | "node" | "nodename" | "machine" | "machinename" | "device" | "devicename"
            | "computername" => Self::Name,
            "address" | "addr" | "ip" | "ipaddress" | "ipaddr" | "ipv4" | "ipv4address"
            | "hostip" | "hostaddress" | "ansiblehost" => Self::Address,
            "host" | "hostname" | "server" | "servername" | "fqdn" => Self::NameOrAddress,
            "port" | "ansibleport" => Self::Port,
            "user" | "username" | "login" | "ansibleuser" => Self::User,
            "site" | "sitename" | "shop" | "store" | "location" | "branch" => Self::Site,
            "credential" => Self::Credential,
            "hostkey" | "fingerprint" => Self::HostKey,
            "group" | "groups" => Self::Groups,
            "label" | "labels" => Self::Labels,
            "nodeip" => Self::NodeIp,
            "kubeletarg" | "kubeletargs" => Self::KubeletArgs,
            "ignorepreflighterrors" => Self::IgnorePreflightErrors,
            "password" | "pass" | "passwd" | "pwd" | "passphrase" => Self::Password,
            _ => Self::Unknown,
        }
    }

    pub(super) fn identifies_host(&self) -> bool {
        matches!(self, Self::Name | Self::Address | Self::NameOrAddress)
    }
}

/// Lowercases a title, and drops its separators and any remark in parentheses.
fn normalize(title: &str) -> String {
    let is_separator = |c: char| c.is_whitespace() || "_-./*".contains(c);
    let before_remark = title.split('(').next().unwrap_or_default();
    before_remark.to_lowercase().replace(is_separator, "")
}

/// Returns the column for each title of a header, and notes the ones that are not read. It fails
/// if two titles mean the same.
pub(super) fn read_header(titles: &[String], draft: &mut Draft) -> Result<Vec<Column>, String> {
    let mut columns: Vec<Column> = titles.iter().map(|t| Column::from_title(t)).collect();
    resolve_name_or_address(&mut columns);

    for (index, (column, title)) in columns.iter().zip(titles).enumerate() {
        match column {
            Column::Password => draft.note_password(),
            Column::Unknown if title.is_empty() => {}
            Column::Unknown => draft.note(format!(
                "the column {title:?} is not read; for a label, call it label:KEY"
            )),
            _ => {
                if let Some(first) = columns[..index].iter().position(|other| other == column) {
                    return Err(format!(
                        "the columns {:?} and {title:?} mean the same; rename the one that is not \
                         meant",
                        titles[first]
                    ));
                }
            }
        }
    }
    Ok(columns)
}

fn resolve_name_or_address(columns: &mut [Column]) {
    let meaning = if columns.contains(&Column::Name) && !columns.contains(&Column::Address) {
        Column::Address
    } else {
        Column::Name
    };
    for column in columns {
        if *column == Column::NameOrAddress {
            *column = meaning.clone();
        }
    }
}
