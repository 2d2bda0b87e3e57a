//! An inventory that would take all memory is refused, with a message that names the limit.

use super::workbooks::write_workbooks;
use crate::support::{Muster, Process, Run};

/// Runs `muster inventory` with at most 400 MB of data memory.
fn capped(muster: &Muster, file: &str) -> Run {
    // macOS does not let a process lower this limit.
    let cap = if cfg!(target_os = "linux") {
        "ulimit -d 400000;"
    } else {
        ""
    };
    let script = format!("{cap} TOKIO_WORKER_THREADS=2 exec muster inventory -i {file}");
    Process::start(&mut muster.shell(&script)).wait()
}

#[test]
#[ignore = "slow"]
fn oversized_text_is_refused() {
    let muster = Muster::new();
    let titles: String = (0..100_000).map(|n| format!(",c{n}")).collect();
    let labels: String = (0..1000).map(|n| format!("{n:060}=x,")).collect();

    for (text, limit) in [
        (
            format!("name,ip\na{}", ",".repeat(60_000_000)),
            "line 2: this line is longer",
        ),
        (
            format!("name,ip\n{}", "\"\n\",".repeat(10_000_000)),
            "limit of 1 MiB",
        ),
        (
            format!("name,ip{titles}\na,10.0.0.1"),
            "more than 16384 columns",
        ),
        (
            format!("[a]\n{}", "b c\n".repeat(10_000_000)),
            "more than 100000 problems",
        ),
        (
            "[a]\nb[0:99999]\nc[0:99999]".to_owned(),
            "more than 100000 hosts",
        ),
        (
            format!("[a]\nb[0:99999]\n[a:vars]\nmuster_kubelet_args=a={labels}"),
            "more than 5000000 values",
        ),
    ] {
        muster.write("big", &text);
        capped(&muster, "big").exits(2).stderr_has(limit);
    }
}

#[test]
fn a_workbook_that_expands_enormously_is_refused() {
    let muster = Muster::new();
    write_workbooks(
        &muster,
        r#"
import struct

rows = [["name", "ip"], ["a", "10.0.0.1"]]
save("small", Sheet("Hosts", rows))

def xlsx(name, new):
    edit("small.xlsx", name, "xl/worksheets/sheet1.xml", b"</sheetData>", new + b"</sheetData>")

def ods(name, row_count, cell_count, text=b"x"):
    row = b'<table:table-row table:number-rows-repeated="%d">' % row_count
    cell = b'<table:table-cell table:number-columns-repeated="%d" office:value-type="string">' % cell_count
    end = b"<text:p>%s</text:p></table:table-cell></table:table-row>" % text
    edit("small.ods", name, "content.xml", b"<table:table-row>", row + cell + end + b"<table:table-row>")

xlsx("bomb.xlsx", b"<row/>" * 23_000_000)
xlsx("long.xlsx", b'<row><c t="str"><v>' + b"x" * 3_000_000 + b"</v></c></row>")
xlsx("far.xlsx", b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>')
ods("cells.ods", 1_000_000, 99)
ods("text.ods", 1000, 1000, b"x" * 30_000)
ods("spaces.ods", 1000, 1000, b'<text:s text:c="30000"/>')
save_xls("text.xls", Sheet("Hosts", [["x" * 30_000] * 200] * 100))

# The same archive, whose headers claim that the sheet is small.
size = zipfile.ZipFile("bomb.xlsx").getinfo("xl/worksheets/sheet1.xml").file_size
lying = open("bomb.xlsx", "rb").read().replace(struct.pack("<I", size), struct.pack("<I", 1000))
open("lying.xlsx", "wb").write(lying)
"#,
    );

    for (file, limit) in [
        ("bomb.xlsx", "expands to more than 128 MiB"),
        ("lying.xlsx", "the file is damaged"),
        ("long.xlsx", "a single value of more than 1 MiB"),
        ("cells.ods", "more than 2000000 cells"),
        ("text.ods", "more than 64 MiB of text"),
        ("spaces.ods", "more than 64 MiB of text"),
        ("text.xls", "more than 64 MiB of text"),
    ] {
        capped(&muster, file).exits(2).stderr_has(limit);
    }
    // A stray cell in the far corner is outside the table, and takes no more memory than another.
    capped(&muster, "far.xlsx").exits(0).stdout_has("10.0.0.1");
}
