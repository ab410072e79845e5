package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

// Arrival is one request in a web server's log.
type Arrival struct {
	Client string
	At     time.Time
}

// TrafficClients is how many addresses [Traffic] comes from.
const TrafficClients = 200

// Traffic is an hour or so of seeded requests, in order and in whole seconds, as
// a log has them. Each client reads a few pages, and each page is a burst.
func Traffic() (traffic []Arrival) {
	rng := rand.New(rand.NewPCG(1, 10))
	seconds := func(below int) time.Duration { return time.Duration(rng.IntN(below)) * time.Second }
	for i := range TrafficClients {
		client, at := fmt.Sprint("198.18.0.", i), testkit.Epoch.Add(seconds(3600))
		for range 1 + rng.IntN(6) {
			for range 1 + rng.IntN(8) {
				traffic = append(traffic, Arrival{client, at})
				at = at.Add(seconds(3))
			}
			at = at.Add(seconds(150))
		}
	}
	slices.SortStableFunc(traffic, func(a, b Arrival) int { return a.At.Compare(b.At) })
	return traffic
}

// Prediction is what the naive model says that a limit does to some traffic,
// keyed by client.
type Prediction struct {
	Limit core.Limit
	// Admitted has an element for each request.
	Admitted []bool
	// Denied counts requests, and Clients those who had any denied.
	Denied, Clients int
}

// Predict covers every algorithm that does not queue.
func Predict(traffic []Arrival) []Prediction {
	return []Prediction{
		newModel(tokenBucket, 6, time.Minute, 4).predict(traffic),
		newModel(leakyMeter, 1, time.Second, 2).predict(traffic),
		newModel(fixedWindow, 5, time.Minute, 0).predict(traffic),
		newModel(windowFromFirstUse, 5, time.Minute, 0).predict(traffic),
		newModel(slidingLog, 5, time.Minute, 0).predict(traffic),
		newModel(slidingLog, 20, 10*time.Minute, 0).predict(traffic),
		newModel(slidingCounter, 5, time.Minute, 0).predict(traffic),
		newModel(strictWindow, 5, time.Minute, 0).predict(traffic),
	}
}

func (m *model) predict(traffic []Arrival) Prediction {
	p, histories, denied := Prediction{Limit: m.limit}, map[string][]admission{}, map[string]bool{}
	for _, a := range traffic {
		m.history = histories[a.Client]
		fits := m.fits(m, a.At.UnixNano(), 1)
		if fits {
			histories[a.Client] = append(histories[a.Client], admission{a.At.UnixNano(), 1})
		} else {
			p.Denied++
			denied[a.Client] = true
		}
		p.Admitted = append(p.Admitted, fits)
	}
	p.Clients = len(denied)
	return p
}
