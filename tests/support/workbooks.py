"""The least that makes an OpenDocument, xls or xlsb workbook, from rows of text and floats."""

import io
import struct
import zipfile

_END, _FREE = 0xFFFFFFFE, 0xFFFFFFFF


def _zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_ods(rows):
    """A cell may be a pair of a value and the rows that it spans, or None where it is covered."""

    def cell(value):
        value, span = value if isinstance(value, tuple) else (value, 1)
        if value is None:
            return "<table:covered-table-cell/>"
        kind = f'"float" office:value="{value}"' if isinstance(value, float) else '"string"'
        about = f'office:value-type={kind} table:number-rows-spanned="{span}"'
        return f"<table:table-cell {about}><text:p>{value}</text:p></table:table-cell>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "manifest")
    )
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    return _zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": f"<manifest:manifest {spaces}/>",
            "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def as_xls(rows):
    """BIFF8 records, as the one stream of a compound file."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def cell(row, column, value):
        place = struct.pack("<3H", row, column, 0)
        if isinstance(value, float):
            return record(0x203, place + struct.pack("<d", value))
        return record(0x204, place + struct.pack("<HB", len(value), 1) + value.encode("utf-16-le"))

    def opening(part):
        return record(0x809, struct.pack("<HH12x", 0x600, part))

    def book(sheet_at):
        return opening(5) + record(0x85, struct.pack("<I2xBx4s", sheet_at, 4, b"Data")) + record(10)

    def entry(name, kind, child, start, size):
        about = 2 * len(name) + 2, kind, 1, _FREE, _FREE, child, start, size
        return struct.pack("<64sHBB3I36xIQ", name.encode("utf-16-le"), *about)

    cells = b"".join(cell(i, j, c) for i, row in enumerate(rows) for j, c in enumerate(row))
    # A shorter stream would belong in the container's store for small ones.
    stream = (book(len(book(0))) + opening(16) + cells + record(10)).ljust(4096, b"\0")
    sizes = struct.pack("<5H6x9I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, _END, 0, _END, 0)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(16) + sizes + bytes(4)
    chains = struct.pack("<10I", 0xFFFFFFFD, _END, *range(3, 10), _END)
    directory = entry("Root Entry", 5, 1, _END, 0) + entry("Workbook", 2, _FREE, 2, 4096)
    sectors = header.ljust(512, b"\xff"), chains.ljust(512, b"\xff"), directory.ljust(512, b"\0")
    return b"".join(sectors) + stream


def as_xlsb(rows):
    def record(kind, data=b""):
        head = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*head, len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def cell(column, value):
        place = struct.pack("<I4x", column)
        is_number = isinstance(value, float)
        return record(
            6 - is_number, place + (struct.pack("<d", value) if is_number else text(value))
        )

    sheet = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + record(145)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number)) + b"".join(map(cell, range(len(row)), row))
    listing = record(156, struct.pack("<2I", 0, 1) + text("rId1") + text("Data"))
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    return _zipped(
        {
            "_rels/.rels": link.format(f"{kinds}/officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": listing + record(144) + record(157, bytes(26)) + record(132),
            "xl/_rels/workbook.bin.rels": link.format(
                f"{kinds}/worksheet", "worksheets/sheet1.bin"
            ),
            "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
        }
    )
