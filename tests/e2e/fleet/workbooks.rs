//! Inventories in `.xlsx`, `.ods` and `.xls` workbooks.

use serde_json::{Value, json};

use crate::support::{Muster, Process, output_of};

const FORMATS: [&str; 3] = ["xlsx", "ods", "xls"];

const CLEAN_CSV: &str = "\
site,name,address,port,user,label:gpu,label:version,label:since
17,till-1,10.0.0.1,22,pi,true,1.5,2026-03-01
17,till-2,10.0.0.2,2222,pi,false,2,2026-03-02
shop-2,101,10.0.0.1,22,root,,,
";

/// Runs Python statements in the user's directory. They can use everything in `workbooks.py`.
pub(super) fn write_workbooks(muster: &Muster, statements: &str) {
    muster.write("workbooks.py", include_str!("workbooks.py"));
    muster.write(
        "write.py",
        &format!("from workbooks import *\n{statements}"),
    );
    output_of(&mut muster.shell("python write.py"));
}

fn hosts(muster: &Muster, arguments: &str) -> Value {
    let run = muster.run(&format!("inventory -o json -i {arguments}"));
    run.exits(0).json()
}

/// Returns one field of every host.
fn column(hosts: &Value, field: &str) -> Value {
    let hosts = hosts.as_array().unwrap().iter();
    hosts.map(|host| host[field].clone()).collect()
}

#[test]
fn ordinary_variants_of_a_workbook_give_the_hosts_of_the_clean_csv() {
    let muster = Muster::new();
    muster.write("clean.csv", CLEAN_CSV);
    write_workbooks(
        &muster,
        r#"
text = [[cell or None for cell in line.split(",")] for line in open("clean.csv").read().splitlines()]
header = text[0]
a = [17, "till-1", "10.0.0.1", 22, "pi", True, 1.5, date(2026, 3, 1)]
b = [17, "till-2", "10.0.0.2", 2222.0, "pi", False, 2, date(2026, 3, 2)]
c = ["shop-2", 101, "10.0.0.1", 22, "root"]
hosts = Sheet("Hosts", [header, a, b, c])

save("text", Sheet("Hosts", text))
save("typed", hosts)
save("titled", Sheet("Hosts", [["Server"], ["Name", "Ana"], [], header, a, b, c], [(0, 0, 0, 7)]))
save("spaced", Sheet("Hosts", [[None, None, *row] for row in [[], header, [], a, [" "], b, header, c]]))
titles = ["SHOP", " Host Name ", "IP\nAddress", "SSH Port", "UserName", "Label:gpu", *header[6:], "Notes"]
save("cased", Sheet("Hosts", [titles, [17, "TILL 1 ", *a[2:], "a, b\nc, d"], b, ["Shop 2", *c[1:]]]))
rows = [header, ["Northern shops"], a, [None, *b[1:4], None, *b[5:]], c]
save("merged", Sheet("Hosts", rows, [(1, 1, 0, 7), (2, 3, 0, 0), (2, 3, 4, 4)]))
old = Sheet("Old", [["name", "ip"], ["old", "10.9.9.9"]], hidden=True)
save("later", old, Sheet("Empty", []), Sheet("Cover", [["Name", "Ana"], ["Team", "IT"]]), hosts)
"#,
    );

    let expected = hosts(&muster, "clean.csv");
    assert_eq!(
        column(&expected, "name"),
        json!(["till-1", "till-2", "101"])
    );
    for variant in [
        "text", "typed", "titled", "spaced", "cased", "merged", "later",
    ] {
        for format in FORMATS {
            let file = format!("{variant}.{format}");
            assert_eq!(hosts(&muster, &file), expected, "{file}");
        }
    }

    let piped = "cat typed.xlsx | muster inventory -i - -o json";
    let piped = Process::start(&mut muster.shell(piped)).wait();
    assert_eq!(piped.exits(0).json(), expected);
}

#[test]
fn a_number_keeps_the_zeros_and_the_prefix_that_its_format_shows() {
    let muster = Muster::new();
    write_workbooks(
        &muster,
        r#"
row = [Padded(17, 3), Padded(1, 2, "Till "), "10.0.0.1"]
save("a", Sheet("Hosts", [["site", "name", "ip"], row]))
"#,
    );

    for file in ["a.xlsx", "a.ods"] {
        let host = &hosts(&muster, file)[0];
        assert_eq!(host["site"], "017", "{file}");
        assert_eq!(host["name"], "till-01", "{file}");
    }
}

#[test]
fn titles_totals_and_stray_cells_are_not_hosts() {
    let muster = Muster::new();
    muster.write("total.csv", "host,port\nt1,22\nTOTAL:,1\n");
    muster.write("stray.csv", "host,,user\nt1,x,pi\n");
    muster.write("named.csv", "site,host,port\nTotal,t1,22\n");
    write_workbooks(
        &muster,
        r##"
rows = [["Hostname", "User"], ["t1", "pi"], [], ["Total", 1], ["# Updated in May"]]
save_xlsx("total.xlsx", Sheet("Hosts", rows))
save_xlsx("stray.xlsx", Sheet("Hosts", [["Hostname", "Labels"], ["t1", "a=b", "c=d"]]))
save_xlsx("server.xlsx", Sheet("Hosts", [["Server"], ["t1"]]))
save_xlsx("titled.xlsx", Sheet("Hosts", [["Our tills"], [], ["IP address"], ["t1"]]))
save_xlsx("bare.xlsx", Sheet("Hosts", [["t1"]]))
"##,
    );

    for (file, note) in [
        ("total.csv", Some("line 3: a row of totals is skipped")),
        ("total.xlsx", Some("row 4: a row of totals is skipped")),
        ("stray.csv", Some("line 2: a cell with no title")),
        ("stray.xlsx", Some("row 2: a cell with no title")),
        ("bare.xlsx", Some("every row is read as a host")),
        ("named.csv", None),
        ("server.xlsx", None),
        ("titled.xlsx", None),
    ] {
        let run = muster.run(&format!("inventory -o json -i {file}")).exits(0);
        assert_eq!(column(&run.json(), "address"), json!(["t1"]), "{file}");
        if let Some(note) = note {
            run.stderr_has(note);
        }
    }
}

#[test]
fn a_web_page_with_the_name_of_a_workbook_is_refused() {
    let muster = Muster::new();
    muster.write(
        "export.xls",
        "<HTML>\n<table><tr><td>t1</td></tr></table>\n",
    );

    let run = muster.run("inventory -i export.xls").exits(2);
    run.stderr_has("export.xls: this file is HTML or XML");
}

#[test]
fn sheets_are_chosen_by_name_or_position() {
    let muster = Muster::new();
    muster.write("a.csv", CLEAN_CSV);
    write_workbooks(
        &muster,
        r#"
def sheet(name, ip, **options):
    return Sheet(name, [["name", "ip"], [name, ip]], **options)
save("a", sheet("North", "10.0.0.1"), sheet("Old", "10.0.0.1", hidden=True), sheet("South", "10.0.0.3"))
"#,
    );

    for format in FORMATS {
        let names = |flags| column(&hosts(&muster, &format!("a.{format} {flags}")), "name");
        assert_eq!(names(""), json!(["north"]));
        assert_eq!(names("--sheet old"), json!(["old"]));
        assert_eq!(names("--sheet 3 --sheet North"), json!(["south", "north"]));
    }

    let run = |arguments| muster.run(&format!("inventory -i {arguments}"));
    run("a.xlsx")
        .exits(0)
        .stderr_has(r#"use --sheet with "South""#);
    run("a.xlsx --sheet East")
        .exits(2)
        .stderr_has(r#"one of "North", "Old", "South""#);
    run("a.xlsx --sheet North --sheet Old")
        .exits(2)
        .stderr_has(r#"sheet "Old", row 2: row 2 of sheet "North" in a.xlsx also has the address"#);
    run("a.csv --sheet North")
        .exits(2)
        .stderr_has("--sheet is for a workbook");
}

#[test]
fn a_bad_cell_is_named_by_sheet_and_row_and_blocks_only_its_host() {
    let muster = Muster::new();
    write_workbooks(
        &muster,
        r##"
rows = [
    ["Shops"],
    [],
    ["name", "ip", "user", "notes"],
    ["good", "10.0.0.1", "pi", "=1/0"],
    ["typo", "10.0.0.300"],
    [date(2026, 3, 14), "10.0.0.3"],
    ["unsaved", "10.0.0.4", '="pi"'],
    ["failed", "10.0.0.5", "#N/A"],
]
save("a", Sheet("My hosts", rows))
saved = b'<c r="C7" t="str"><f>"pi"</f><v>pi</v></c>'
edit("a.xlsx", "saved.xlsx", "xl/worksheets/sheet1.xml", b'<c r="C7"><f>"pi"</f><v /></c>', saved)
"##,
    );

    for format in FORMATS {
        let file = format!("a.{format}");
        let run = muster.run(&format!("inventory -i {file}")).exits(2);
        run.stderr_has(&format!(r#"{file}: sheet "My hosts", row 5: address: "#));
        run.stderr_has("row 6: name: this cell is the date or time 2026-03-14");
        if format != "xls" {
            run.stderr_has("row 7: user: this cell is a formula whose result is not saved");
        }
        if format == "xlsx" {
            run.stderr_has("row 8: user: this cell shows the error #N/A");
        }

        let good = hosts(&muster, &format!("{file} --limit good"));
        assert_eq!(column(&good, "name"), json!(["good"]));
    }
    assert_eq!(
        hosts(&muster, "saved.xlsx --limit unsaved")[0]["user"],
        "pi"
    );
}

#[test]
fn a_file_that_only_starts_like_a_workbook_is_refused() {
    let muster = Muster::new();
    write_workbooks(
        &muster,
        r#"
save("a", Sheet("Hosts", [["name", "ip"], ["a", "10.0.0.1"]]))
for format in ["xlsx", "ods", "xls"]:
    open(f"cut.{format}", "wb").write(open(f"a.{format}", "rb").read()[:700])
with zipfile.ZipFile("other.zip", "w") as archive:
    archive.writestr("hosts.csv", "name,ip")
"#,
    );

    for file in ["cut.xlsx", "cut.ods", "cut.xls", "other.zip"] {
        let run = muster.run(&format!("inventory -i {file}")).exits(2);
        run.stderr_has(&format!("{file}: the file is damaged, or is not an .xlsx"));
    }
}
