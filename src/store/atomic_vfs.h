#pragma once

namespace opsweep::sqlite {

/// The name of an SQLite VFS under which a database file is whole without its journal, at whatever
/// moment the writing process is killed.
///
/// SQLite overwrites pages one by one, and a kill between two of them leaves a file that only the
/// journal beside it can repair. This VFS holds those pages back until the commit. It then appends
/// them all to the file as a redo record, puts them in place, and cuts the record off again. A
/// connection that finds a record reads its pages from there. The journal is still written, for
/// power cuts and for other programs, which ignore the record.
const char* atomic_vfs();

}  // namespace opsweep::sqlite
