//! Why a workbook can't be read.

/// Why a workbook can't be read. The message includes the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The workbook exceeds a limit. The text says which one.
    #[error(
        "the workbook is too large: it {0}. Copy only the cells that you need into a new \
         workbook, or save the sheet as CSV"
    )]
    TooLarge(String),
    /// The workbook is encrypted.
    #[error("the workbook is protected by a password. Save a copy without the password")]
    Encrypted,
    /// The file is damaged, or is not a workbook in a supported format. The text gives the cause.
    #[error(
        "the file is damaged, or is not an .xlsx, .xlsm, .xls or .ods workbook ({0}). Open it in \
         a spreadsheet program, and save it as .xlsx or CSV"
    )]
    Unreadable(String),
}

impl Error {
    /// The most characters of a cause that are shown. A parser's message may quote the input.
    const MAX_CAUSE_CHARS: usize = 200;

    pub(crate) fn unreadable(cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self::Unreadable(cause.chars().take(Self::MAX_CAUSE_CHARS).collect())
    }
}
