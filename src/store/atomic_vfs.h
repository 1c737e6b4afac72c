#pragma once

namespace opsweep::sqlite {

/// The name of an SQLite VFS that keeps a database file consistent without its journal, whenever
/// the writing process is killed.
///
/// SQLite overwrites pages one by one, and a kill between two of them leaves a file that only its
/// journal can repair. This VFS buffers those pages until the commit. It then appends them all to
/// the file as a redo record, writes them in place, and truncates the record away. A connection
/// that finds a record reads those pages from it. The journal is still written, for power cuts and
/// for other programs, which ignore the record.
const char* atomic_vfs();

}  // namespace opsweep::sqlite
