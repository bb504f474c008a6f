// Package dispatch runs a partition's records concurrently, keeps each key's
// records in order, and knows which of them are finished.
//
// A cursor moves through the fetched records in offset order, and makes a job of
// each. A job whose key is free becomes ready; one whose key is busy is parked
// behind that key's last job. With A1 running and A2 B1 C1 fetched, A2 is
// parked, B1 and C1 run, and A2 becomes ready when A1 finishes. The frontier is
// A1 until then.
//
// Only unfinished records are kept. A ring from the frontier to the newest
// record would be simpler, but one slow record would fill it with finished
// ones and so hold up every other key.
//
// A batch takes ready jobs together with those parked behind them, so a key is
// in one running batch at a time. While nothing else in the window has started,
// a batch is simply the next records, and is "loose": it has no jobs, and no key
// is looked at. It gets them only if it fails, or runs so long that another
// batch should start beside it.
//
// The types window, Chunk and Finished have no lock and no clock. Pool.mu guards
// them and every Queue. Exported methods take it, and the others need it.
package dispatch
