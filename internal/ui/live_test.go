package ui

import "testing"

func TestBarShowsEveryNodeAndIsFullOnlyAtTheMax(t *testing.T) {
	for gauge, want := range map[Gauge]string{
		{}:                                  "[··········]",
		{Max: 10, Ready: 3, Target: 5}:      "[███▒▒·····]",
		{Min: 4, Max: 10, Ready: 1}:         "[█___······]",
		{Max: 500, Ready: 1, Target: 2}:     "[█▒········]",
		{Max: 500, Ready: 499, Target: 499}: "[█████████·]",
		{Max: 2, Ready: 3, Target: 3}:       "[██████████]",
	} {
		if got := (Screen{}).bar(gauge, 10); got != want {
			t.Errorf("%+v is drawn as %s, want %s", gauge, got, want)
		}
	}
}
