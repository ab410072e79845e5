package core

import (
	"cmp"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-go/weir/internal/account"
	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/keys"
)

var errNoAccountKey = errors.New("weir: Login.Account is missing, so this guard works only through Begin; keyfunc.Account makes it")

// layers is a login guard's rules, by their parts. One that is off is nil.
type layers struct {
	config Login

	ip, pair, account, device, devices, inARow, site *rule
	// issuer is nil unless there are DeviceSecrets.
	issuer *device.Issuer
}

func (l Login) rules() []Rule {
	accountDef := accountKey(l.Account.def())
	account, pair := keys.Wrap[Key](accountDef), keys.Wrap[Key](keys.Join(l.IP.def(), accountDef))
	pairLimit, accountLimit := cmp.Or(l.PerPair, SlidingLog(5, 15*time.Minute)), cmp.Or(l.PerAccount, SlidingCounter(50, time.Hour))
	rules := []Rule{
		{Name: "ip", Key: l.IP, Limit: cmp.Or(l.PerIP, SlidingCounter(100, time.Hour)), Penalty: l.Penalty},
		{Name: "pair", Key: pair, Limit: pairLimit, Penalty: l.Penalty},
		{Name: "account", Key: account, Limit: accountLimit},
	}
	if l.PerIPFor != nil {
		rules[0].LimitFor = func(r Request) Limit { return l.PerIPFor(addressOf(r, l.IP.def())) }
	}
	if len(l.DeviceSecrets) > 0 {
		rules = append(rules, Rule{Name: "device", Key: keys.Wrap[Key](deviceKey(accountDef)), Limit: pairLimit}, Rule{Name: "devices", Key: account, Limit: accountLimit})
	}
	if l.InARow != (Limit{}) {
		rules = append(rules, Rule{Name: "in-a-row", Key: account, Limit: l.InARow})
	}
	if l.Challenge.Site != (Limit{}) {
		rules = append(rules, Rule{Name: "site", Key: keys.Wrap[Key](keys.Everybody()), Limit: l.Challenge.Site})
	}
	for i := range rules {
		rules[i].DryRun = l.DryRun
	}
	return rules
}

func newLayers(rules []*rule, config Login) *layers {
	named := map[string]*rule{}
	for _, r := range rules {
		named[r.Name], r.own.Rule.ClampRefunds = r, true
		if r.Name == "pair" || r.Name == "device" {
			r.own.Rule.AllowOwners()
		}
	}
	return &layers{
		config: config, ip: named["ip"], pair: named["pair"], account: named["account"],
		device: named["device"], devices: named["devices"], inARow: named["in-a-row"], site: named["site"],
	}
}

// accountKey makes Client.Account find a login's account, whatever kind of key that is.
func accountKey(given *keys.Def) *keys.Def {
	if given == nil {
		given = keys.AccountKey(account.Normalize, func(Source, *keys.Buffer) (string, error) { return "", errNoAccountKey })
	}
	if given.Raw != nil {
		return given
	}
	def := *given
	def.Find = func(c keys.Client) [][]byte {
		if found := given.Find(c); len(found) > 0 || c.Account == "" {
			return found
		}
		found := given.Find(keys.Client{User: c.Account, APIKey: c.Account, Named: map[string]string{given.Name: c.Account}})
		return slices.DeleteFunc(found, func(key []byte) bool { return !keys.IsSingle(key) })
	}
	return &def
}

// deviceKey has no Read: the planner takes a request's from its cookie.
func deviceKey(account *keys.Def) *keys.Def {
	return &keys.Def{Name: account.Name + " + device", Find: func(c keys.Client) [][]byte {
		id, err := hex.DecodeString(strings.TrimSpace(c.Device))
		if err != nil || len(id) == 0 {
			return nil
		}
		return keys.Pairs(account.Find(c), [][]byte{keys.AppendPart(nil, keys.Device, "", string(id))})
	}}
}
