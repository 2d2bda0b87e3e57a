"""Writes the workbooks for the inventory tests, with libraries other than the one that reads them."""

import zipfile
from dataclasses import dataclass, field
from datetime import date

import openpyxl
import xlwt
from odf.office import Annotation
from odf.opendocument import OpenDocumentSpreadsheet
from odf.style import Style, TableProperties
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P


@dataclass
class Padded:
    """A number that is shown with leading zeros. In .ods, its cell also has a comment."""

    number: int
    width: int
    prefix: str = ""

    def format_code(self):
        return (f'"{self.prefix}"' if self.prefix else "") + "0" * self.width


@dataclass
class Sheet:
    name: str
    rows: list
    # Each area is (first row, last row, first column, last column), counted from 0.
    merged: list = field(default_factory=list)
    hidden: bool = False

    def cells(self):
        for row, values in enumerate(self.rows):
            for column, value in enumerate(values):
                if value is not None:
                    yield row, column, value


def save(stem, *sheets):
    """Writes the sheets in every format."""
    save_xlsx(f"{stem}.xlsx", *sheets)
    save_ods(f"{stem}.ods", *sheets)
    save_xls(f"{stem}.xls", *sheets)


def save_xlsx(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for sheet in sheets:
        page = book.create_sheet(sheet.name)
        for row, column, value in sheet.cells():
            if isinstance(value, Padded):
                page.cell(row + 1, column + 1, value.number).number_format = value.format_code()
            else:
                page.cell(row + 1, column + 1, value)
        for top, bottom, left, right in sheet.merged:
            page.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        page.sheet_state = "hidden" if sheet.hidden else "visible"
    book.active = len(sheets) - 1
    book.save(path)


def save_xls(path, *sheets):
    book = xlwt.Workbook()
    date_style = xlwt.easyxf(num_format_str="YYYY-MM-DD")
    for sheet in sheets:
        page = book.add_sheet(sheet.name, cell_overwrite_ok=True)
        for area in sheet.merged:
            page.merge(*area)
        for row, column, value in sheet.cells():
            if isinstance(value, Padded):
                page.write(row, column, value.number)
            elif isinstance(value, date):
                page.write(row, column, value, date_style)
            else:
                page.write(row, column, value)
        page.visibility = int(sheet.hidden)
    book.save(path)


def save_ods(path, *sheets):
    book = OpenDocumentSpreadsheet()
    hidden = Style(name="hidden", family="table")
    hidden.addElement(TableProperties(display="false"))
    book.automaticstyles.addElement(hidden)

    for sheet in sheets:
        table = Table(name=sheet.name, **({"stylename": hidden} if sheet.hidden else {}))
        for row, values in enumerate(sheet.rows):
            element = TableRow()
            for column, value in enumerate(values):
                element.addElement(ods_cell(value, row, column, sheet.merged))
            # LibreOffice pads each row and each sheet to its full size.
            element.addElement(TableCell(numbercolumnsrepeated=16384 - len(values)))
            table.addElement(element)
        padding = TableRow(numberrowsrepeated=1048576 - len(sheet.rows))
        padding.addElement(TableCell(numbercolumnsrepeated=16384))
        table.addElement(padding)
        book.spreadsheet.addElement(table)
    book.save(path)


def ods_cell(value, row, column, merged):
    spans = {}
    for top, bottom, left, right in merged:
        if (row, column) == (top, left):
            spans = {"numberrowsspanned": bottom - top + 1, "numbercolumnsspanned": right - left + 1}
        elif top <= row <= bottom and left <= column <= right:
            return CoveredTableCell()

    shown = str(value)
    if value is None:
        return TableCell()
    if isinstance(value, Padded):
        attributes = {"valuetype": "float", "value": value.number}
        shown = value.prefix + str(value.number).zfill(value.width)
    elif isinstance(value, bool):
        attributes = {"valuetype": "boolean", "booleanvalue": value}
    elif isinstance(value, (int, float)):
        attributes = {"valuetype": "float", "value": value}
    elif isinstance(value, date):
        attributes = {"valuetype": "date", "datevalue": value.isoformat()}
    elif value.startswith("="):
        return TableCell(formula=f"of:{value}")
    else:
        attributes = {"valuetype": "string"}
    cell = TableCell(**attributes, **spans)
    if isinstance(value, Padded):
        comment = Annotation()
        comment.addElement(P(text="Opened in May"))
        cell.addElement(comment)
    cell.addElement(P(text=shown))
    return cell


def edit(source, target, part, old, new):
    """Copies a workbook, and replaces the first `old` in one part of its archive with `new`."""
    with (
        zipfile.ZipFile(source) as original,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        for name in original.namelist():
            content = original.read(name)
            if name == part:
                assert old in content, content
                content = content.replace(old, new, 1)
            copy.writestr(name, content)
