// A client of perfd that shares no code with it.
//
// Usage: varlink-client PID. Prints the methods of the interface, as the library parses its
// description, and the reply of Windows for that process.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var result struct {
		Interfaces []string        `json:"interfaces"`
		Methods    []string        `json:"methods"`
		Report     json.RawMessage `json:"report"`
	}
	if len(os.Args) != 2 {
		log.Fatal("usage: varlink-client PID")
	}
	ctx := context.Background()
	connection, err := varlink.NewConnection(ctx, "unix:/run/perfd/perfd.sock")
	check(err)
	check(connection.GetInfo(ctx, nil, nil, nil, nil, &result.Interfaces))
	for _, name := range result.Interfaces {
		description, err := connection.GetInterfaceDescription(ctx, name)
		check(err)
		parsed, err := idl.New(description)
		check(err)
		for _, method := range parsed.Methods {
			result.Methods = append(result.Methods, parsed.Name+"."+method.Name)
		}
	}
	parameters := map[string]json.Number{"pid": json.Number(os.Args[1])}
	check(connection.Call(ctx, "io.perfd.Windows", parameters, &result))
	check(json.NewEncoder(os.Stdout).Encode(result))
}
