//! CSV and TSV, as spreadsheets save them.

use csv::{ReaderBuilder, StringRecord};

use super::row::words;
use super::{Draft, Row};
use crate::value::Ip;

/// How far down a header is looked for.
const TITLE_LINES: usize = 30;

#[derive(Clone, Debug, PartialEq)]
enum Column {
    Name,
    Address,
    /// The name beside an address, and the address beside a name.
    Either,
    Port,
    User,
    Site,
    Credential,
    HostKey,
    Groups,
    Labels,
    Label(String),
    Password,
    Other,
}

impl Column {
    fn called(title: &str) -> Self {
        if let Some((_, key)) = title
            .split_once([':', '.'])
            .filter(|(word, _)| word.trim().eq_ignore_ascii_case("label"))
        {
            return Self::Label(key.trim().to_owned());
        }
        let is_filler = |c: char| c.is_whitespace() || "_-./*".contains(c);
        match title
            .split('(')
            .next()
            .unwrap_or_default()
            .to_lowercase()
            .replace(is_filler, "")
            .trim_start_matches("ssh")
        {
            "name" | "node" | "nodename" | "machine" | "machinename" | "device" | "devicename"
            | "computername" => Self::Name,
            "address" | "addr" | "ip" | "ipaddress" | "ipaddr" | "ipv4" | "ipv4address"
            | "hostip" | "hostaddress" | "ansiblehost" => Self::Address,
            "host" | "hostname" | "server" | "servername" | "fqdn" => Self::Either,
            "port" | "ansibleport" => Self::Port,
            "user" | "username" | "login" | "ansibleuser" => Self::User,
            "site" | "sitename" | "shop" | "store" | "location" | "branch" => Self::Site,
            "credential" => Self::Credential,
            "hostkey" | "fingerprint" => Self::HostKey,
            "group" | "groups" => Self::Groups,
            "label" | "labels" => Self::Labels,
            "password" | "pass" | "passwd" | "pwd" | "passphrase" => Self::Password,
            _ => Self::Other,
        }
    }

    fn names_a_host(&self) -> bool {
        matches!(self, Self::Name | Self::Address | Self::Either)
    }
}

/// Where a table's header is, and what is between its cells.
pub(super) struct Layout {
    delimiter: u8,
    /// How many lines come before the header.
    skipped: usize,
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A space before a quote keeps the reader from taking it off, and Excel guards text as `="007"`.
fn cells(record: &StringRecord) -> Vec<String> {
    let is_padding = |c: char| c.is_whitespace() || "\"\u{200b}\u{feff}".contains(c);
    record
        .iter()
        .map(|cell| {
            cell.strip_prefix("=\"")
                .unwrap_or(cell)
                .trim_matches(is_padding)
                .to_owned()
        })
        .collect()
}

/// A plain list may well start with a host that is called `server` or `node`.
fn is_title_alone(word: &str) -> bool {
    Column::called(word) == Column::Address
        || ["name", "host", "hostname"].contains(&&*word.to_lowercase().replace(' ', ""))
}

impl Layout {
    /// The header is the first line with several cells, of which one is a title for hosts. No address comes before it.
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut alone = None;
        for (skipped, line) in text
            .lines()
            .enumerate()
            .take(TITLE_LINES)
            .filter(|(_, line)| !line.contains(['{', '[']))
        {
            let split = |&delimiter: &u8| {
                Some((
                    delimiter,
                    cells(&reader(line, delimiter).into_records().next()?.ok()?),
                ))
            };
            let known = |cells: &[String]| {
                cells
                    .iter()
                    .filter(|cell| Column::called(cell) != Column::Other)
                    .count()
            };
            let Some((delimiter, mut titles)) = b"|\t;,"
                .iter()
                .filter_map(split)
                .max_by_key(|(_, cells)| (known(cells), cells.len()))
            else {
                continue;
            };
            titles.retain(|title| !title.is_empty());
            match &titles[..] {
                all if all.iter().any(|cell| cell.parse::<Ip>().is_ok()) => break,
                [only]
                    if super::lines(text)
                        .next()
                        .is_some_and(|(first, _)| first == skipped + 1)
                        && is_title_alone(only) =>
                {
                    alone = Some(Self { delimiter, skipped })
                }
                all @ [_, _, ..]
                    if all.iter().any(|title| Column::called(title).names_a_host()) =>
                {
                    return Some(Self { delimiter, skipped });
                }
                _ => {}
            }
        }
        alone
    }

    pub(super) fn read(&self, text: &str, draft: &mut Draft) {
        let body = &text[text
            .split_inclusive('\n')
            .take(self.skipped)
            .map(str::len)
            .sum()..];
        let line_of = |record: &StringRecord| {
            // A record's position is that of the blank lines before it.
            let (line, byte) = record
                .position()
                .map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
            self.skipped
                + line
                + body
                    .bytes()
                    .skip(byte)
                    .take_while(|byte| *byte == b'\n')
                    .count()
        };
        let mut records = reader(body, self.delimiter)
            .into_records()
            .flatten()
            .map(|record| (line_of(&record), cells(&record)));
        let Some((line, titles)) = records.next() else {
            return;
        };
        let columns = match columns(&titles, draft) {
            Ok(columns) => columns,
            Err(message) => return draft.refuse(line, message),
        };
        let is_data = |cells: &Vec<String>| {
            *cells != titles
                && cells.iter().find(|cell| !cell.is_empty()).is_some()
                && !cells[0].starts_with("# ")
        };
        for (line, cells) in records.filter(|(_, cells)| is_data(cells)) {
            if draft.is_full() {
                return;
            }
            match row(line, &columns, cells, self.delimiter) {
                Ok(row) => draft.add(row),
                Err(message) => draft.refuse(line, message),
            }
        }
    }
}

fn columns(titles: &[String], draft: &mut Draft) -> Result<Vec<Column>, String> {
    let mut columns: Vec<_> = titles.iter().map(|title| Column::called(title)).collect();
    let either = if columns.contains(&Column::Name) && !columns.contains(&Column::Address) {
        Column::Address
    } else {
        Column::Name
    };
    columns
        .iter_mut()
        .filter(|column| **column == Column::Either)
        .for_each(|column| *column = either.clone());
    for (index, (column, title)) in columns.iter().zip(titles).enumerate() {
        match (
            column,
            columns[..index]
                .iter()
                .position(|earlier| earlier == column),
        ) {
            (Column::Password, _) => draft.note_password(),
            (Column::Other, _) if title.is_empty() => {}
            (Column::Other, _) => draft.note(format!(
                "the column {title:?} is not read; for a label, call it label:KEY"
            )),
            (_, Some(first)) => {
                return Err(format!(
                    "the columns {:?} and {title:?} mean the same; rename the one that is not meant",
                    titles[first]
                ));
            }
            _ => {}
        }
    }
    Ok(columns)
}

fn row(line: usize, columns: &[Column], cells: Vec<String>, delimiter: u8) -> Result<Row, String> {
    if cells
        .iter()
        .skip(columns.len())
        .any(|cell| !cell.is_empty())
    {
        return Err(format!(
            "this row has more cells than the header; put a cell that holds {:?} in quotes",
            char::from(delimiter)
        ));
    }
    let hosts_cell = columns
        .iter()
        .rposition(Column::names_a_host)
        .unwrap_or_default();
    let is_a_row = |line: &str| {
        let parts: Vec<_> = line.split(char::from(delimiter)).collect();
        let is_an_address = |part: &&str| !part.trim().contains(' ') && part.contains(['.', ':']);
        parts.len() >= columns.len().max(2)
            || parts.len() > 1 && parts.get(hosts_cell).is_some_and(is_an_address)
    };
    let is_runaway = |cell: &String| cell.lines().skip(1).any(is_a_row);
    if cells.iter().any(is_runaway) {
        return Err("a quote in this row is not closed, and takes in the rows below".to_owned());
    }
    let mut row = Row {
        line,
        ..Row::default()
    };
    for (column, cell) in columns
        .iter()
        .zip(cells)
        .filter(|(_, cell)| !cell.is_empty())
    {
        match column {
            Column::Name | Column::Either => row.name = cell,
            Column::Address if Column::called(&cell) == Column::Address => {
                return Err("a second table starts here; keep one header".to_owned());
            }
            Column::Address => row.address = cell,
            Column::Port => row.port = cell,
            Column::User => row.user = cell,
            Column::Site => row.site = cell,
            Column::Credential => row.credential = cell,
            Column::HostKey => row.host_key = cell,
            Column::Groups => row.groups.extend(words(&cell).map(str::to_owned)),
            Column::Labels => row.add_labels(&cell),
            Column::Label(key) => row.labels.push((key.clone(), cell)),
            Column::Password | Column::Other => {}
        }
    }
    if row.address.is_empty() && columns.contains(&Column::Address) {
        return Err("this row has no address; fill it in, or remove the row".to_owned());
    }
    // Merged cells are saved so, and the host would go to another site's network.
    if row.site.is_empty() && columns.contains(&Column::Site) {
        return Err("this row has no site; fill it in, also where cells were merged".to_owned());
    }
    Ok(row)
}
