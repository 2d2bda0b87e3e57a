//! Reads tables: CSV, TSV and the sheets of a workbook.
//!
//! Take care when changing the rules that find the header, the delimiter and the columns. A new
//! title or a better guess can change which hosts an existing file lists.

mod column;
mod delimited;
mod header;
mod layout;
mod records;
mod rows;
mod sheet;

pub(super) use delimited::read;
pub(super) use layout::Layout;
pub use sheet::{Sheet, SheetCell};
