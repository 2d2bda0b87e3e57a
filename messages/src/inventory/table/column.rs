//! Recognizes a table's columns by their titles.

use std::collections::HashMap;

use crate::inventory::draft::Draft;
use crate::inventory::location::Location;
use crate::inventory::row::Field;

const NAME: Column = Column::Field(Field::Name);
pub(super) const ADDRESS: Column = Column::Field(Field::Address);
pub(super) const SITE: Column = Column::Field(Field::Site);

/// The titles that can only mean the version of a node, after [`normalize`].
const VERSION_TITLES: [&str; 6] = [
    "kubernetesversion",
    "kubeversion",
    "k8sversion",
    "kubeletversion",
    "kubeedgeversion",
    "keadmversion",
];

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Field(Field),
    /// A title such as `hostname`: the address if the table has names but no addresses, and
    /// otherwise the name.
    NameOrAddress,
    Groups,
    /// The value of the label with this key.
    Label(String),
    /// The value of the kubelet flag with this name.
    KubeletArg(String),
    /// The version that the node should run. It never makes a row a header, or a cell invalid.
    Version,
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
            | "computername" => NAME,
            "address" | "addr" | "ip" | "ipaddress" | "ipaddr" | "ipv4" | "ipv4address"
            | "hostip" | "hostaddress" | "ansiblehost" => ADDRESS,
            "host" | "hostname" | "server" | "servername" | "fqdn" => Self::NameOrAddress,
            "port" | "ansibleport" => Self::Field(Field::Port),
            "user" | "username" | "login" | "ansibleuser" => Self::Field(Field::User),
            "site" | "sitename" | "shop" | "store" | "location" | "branch" => SITE,
            "credential" => Self::Field(Field::Credential),
            "hostkey" | "fingerprint" => Self::Field(Field::HostKey),
            "group" | "groups" => Self::Groups,
            "label" | "labels" | "nodelabels" => Self::Field(Field::Labels),
            "taint" | "taints" | "nodetaints" => Self::Field(Field::Taints),
            "nodeip" => Self::Field(Field::NodeIp),
            "kubeletarg" | "kubeletargs" => Self::Field(Field::KubeletArgs),
            "ignorepreflighterrors" => Self::Field(Field::IgnorePreflightErrors),
            "password" | "pass" | "passwd" | "pwd" | "passphrase" => Self::Password,
            _ => Self::Unknown,
        }
    }

    pub(super) fn identifies_host(&self) -> bool {
        [NAME, ADDRESS, Self::NameOrAddress].contains(self)
    }

    pub(super) fn is_read(&self) -> bool {
        !matches!(self, Self::Version | Self::Password | Self::Unknown)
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
pub(super) fn read_header(
    file: &Location,
    titles: &[String],
    draft: &mut Draft,
) -> Result<Vec<Column>, String> {
    let mut columns: Vec<Column> = titles.iter().map(|t| Column::from_title(t)).collect();
    resolve_name_or_address(&mut columns);
    mark_versions(&mut columns, titles);
    for (column, title) in columns.iter_mut().zip(titles) {
        lowercase_key(file, column, title, draft);
    }

    let mut title_by_column = HashMap::new();
    for (column, title) in columns.iter().zip(titles) {
        match column {
            Column::Password => draft.note_password(file),
            Column::Version => {}
            Column::Unknown if title.is_empty() => {}
            Column::Unknown => draft.note(
                file,
                &format!(
                    "the column \"{title:.80}\" is not read; to use it as a label, rename it to \
                     label:KEY"
                ),
            ),
            _ => {
                if let Some(earlier) = title_by_column.insert(column, title) {
                    return Err(format!(
                        "the columns {earlier:?} and {title:?} mean the same; rename or remove one \
                         of them"
                    ));
                }
            }
        }
    }
    Ok(columns)
}

/// Converts the key in a title such as `LABEL:RING` to lowercase. In a title that is all in
/// capitals, the letter case is only a style.
fn lowercase_key(file: &Location, column: &mut Column, title: &str, draft: &mut Draft) {
    if let Column::Label(key) | Column::KubeletArg(key) = column
        && !title.contains(char::is_lowercase)
    {
        key.make_ascii_lowercase();
        draft.note(
            file,
            "the key in a title that is all in capitals is read in lowercase; to keep its \
             capitals, write the prefix in lowercase, as in label:GPU",
        );
    }
}

/// Marks the columns of versions. A plain `version` counts only if no title is more specific.
fn mark_versions(columns: &mut [Column], titles: &[String]) {
    let titles: Vec<String> = titles.iter().map(|title| normalize(title)).collect();
    let is_specific = |title: &String| VERSION_TITLES.contains(&title.as_str());
    let has_specific = titles.iter().any(is_specific);

    for (column, title) in columns.iter_mut().zip(&titles) {
        if is_specific(title) || (!has_specific && title == "version") {
            *column = Column::Version;
        }
    }
}

fn resolve_name_or_address(columns: &mut [Column]) {
    let meaning = if columns.contains(&NAME) && !columns.contains(&ADDRESS) {
        ADDRESS
    } else {
        NAME
    };
    for column in columns {
        if *column == Column::NameOrAddress {
            *column = meaning.clone();
        }
    }
}
