package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestWindowFromFirstUseAnswersAsUluleDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.NewStoreWithOptions(ulule.StoreOptions{}) // with no goroutine to clean up
		before := stdlib.NewMiddleware(ulule.New(store, ulule.Rate{Limit: 5, Period: time.Minute})).Handler(nothing)
		after := onWeir(core.WindowFromFirstUse(5, time.Minute))
		answer := func(h http.Handler) string {
			w := get(h, "/")
			return fmt.Sprint(w.Code, " ", w.Header().Get("X-RateLimit-Remaining"), " of ", w.Header().Get("X-RateLimit-Limit"))
		}
		rng, answers := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
		for step := range 1000 {
			time.Sleep(time.Duration(rng.Int64N(int64(20 * time.Second))))
			want := answer(before)
			testkit.Equal(t, fmt.Sprint("answer ", step), answer(after), want)
			answers[want] = true
		}
		testkit.Equal(t, "some were denied", answers["429 0 of 5"], true)
	})
}
