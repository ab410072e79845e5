package sqlite

import (
	"errors"
	"os"
	"time"
)

const (
	// maxWAL is twice the size at which SQLite tries to start the WAL again.
	maxWAL       = 8 << 20
	trimPatience = 100 * time.Millisecond
)

var errReplaced = errors.New("its file has been deleted or replaced; if the table went with it, restart or run sqlitestore.Migrate")

// disk watches the database's files for two faults that SQLite does not report.
type disk struct {
	lastSeen os.FileInfo
	// stuckWAL is the size of a WAL that could not be emptied.
	stuckWAL int64
}

// replaced reports whether the file is gone, or is another than at the last call.
// A connection would go on writing to the old one, which nobody can open again.
func (d *disk) replaced(path string) bool {
	if path == "" { // the connection could not say
		return false
	}
	before := d.lastSeen
	now, err := os.Stat(path)
	d.lastSeen = now
	return errors.Is(err, os.ErrNotExist) || before != nil && now != nil && !os.SameFile(before, now)
}

// trimWAL empties a WAL that has grown too long. SQLite starts it again only if nobody writes
// during a checkpoint, which never happens between busy processes, so here they all wait for one.
// A long read, such as a backup, prevents it. The next attempt is then maxWAL later.
func (d *disk) trimWAL(s *session, patience time.Duration) {
	for start := time.Now(); ; time.Sleep(poll) {
		wal, err := os.Stat(s.path + "-wal")
		if err != nil {
			return
		}
		if wal.Size() < d.stuckWAL {
			d.stuckWAL = 0
		}
		if wal.Size() <= d.stuckWAL+maxWAL {
			return
		}
		_, _ = s.conn.ExecContext(s.ctx, "PRAGMA wal_checkpoint(TRUNCATE)") // the size tells whether it worked
		if time.Since(start) > patience {
			d.stuckWAL = wal.Size()
			return
		}
	}
}
