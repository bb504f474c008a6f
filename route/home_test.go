package route_test

import (
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

func TestNamedHomeTakesThePlaceOfTheHashAlone(t *testing.T) {
	key := []byte("k")
	for name, test := range map[string]struct {
		config    route.Config
		key       []byte
		partition int32 // -1 for a free record
	}{
		"a key":                 {route.Config{}, key, 5},
		"no key":                {route.Config{}, nil, 5},
		"a function":            {route.Config{Func: func([]byte, int32) int32 { return 0 }}, key, 5},
		"a fixed key":           {route.Config{Fixed: map[string]int32{"k": 1}}, key, 1},
		"fixed null keys":       {route.Config{NullKeys: route.NullFixed, NullPartition: 2}, nil, 2},
		"a cold key":            {route.Config{Spread: route.SpreadHot}, key, 5},
		"no key, but spreading": {route.Config{Spread: route.SpreadHot}, nil, -1},
		"a released key":        {route.Config{Spread: route.SpreadReleased, Released: func([]byte) bool { return true }}, key, -1},
	} {
		router, err := route.New(test.config, 8, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := router.RouteFrom(5, test.key, 10); err != nil || got.Free != (test.partition < 0) || !got.Free && got.Partition != test.partition {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		if _, err := router.RouteFrom(8, test.key, 10); err == nil {
			t.Errorf("%s: a home that the topic lacks was taken", name)
		}
	}
}
