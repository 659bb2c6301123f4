package main

import (
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type categoriesCmd struct {
	List   categoriesListCmd   `cmd:"" default:"withargs" help:"List the categories."`
	Add    categoriesAddCmd    `cmd:"" help:"Add a category. Once there is one, an id that is not on the list is refused."`
	Rename categoriesRenameCmd `cmd:"" help:"Give a category another name."`
	Remove categoriesRemoveCmd `cmd:"" help:"Take a category off the list. The archives that have it keep it."`
}

type categoriesListCmd struct{ remoteReport }

func (c *categoriesListCmd) Run(e *env, conn *grpc.ClientConn) error {
	list, req := rpc.Retrying(apiv1.NewCategoryServiceClient(conn).ListCategories), new(apiv1.ListCategoriesRequest)
	all, err := rpc.All(e, list, req, &req.PageToken, (*apiv1.ListCategoriesResponse).GetCategories)
	if err != nil {
		return err
	}
	return c.report(e, &apiv1.ListCategoriesResponse{Categories: all}, func(p *printer) {
		if len(all) == 0 {
			p.line("The store has no categories, so an archive may have any category id.")
			return
		}
		p.row("ID", "NAME")
		for _, listed := range all {
			printCategory(p, listed)
		}
	})
}

func printCategory(p *printer, c *apiv1.Category) { p.row(c.GetId(), c.GetName()) }

// categoryChange is the flags of every command that changes a category.
type categoryChange struct {
	mutation
	ID int32 `arg:"" help:"The number that archives have as their category id."`
}

type categoriesAddCmd struct {
	categoryChange
	Name string `arg:"" help:"What people see."`
}

func (c *categoriesAddCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.AddCategoryRequest{Id: c.ID, Name: c.Name, RequestId: c.requestID()}
	return ask(e, c.output, rpc.Retrying(apiv1.NewCategoryServiceClient(conn).AddCategory), req, printCategory)
}

type categoriesRenameCmd struct {
	categoryChange
	Name         string `arg:"" help:"The new name."`
	ExpectedName string `placeholder:"NAME" help:"Refuse if the category no longer has this name."`
}

func (c *categoriesRenameCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.RenameCategoryRequest{Id: c.ID, Name: c.Name, ExpectedName: c.ExpectedName, RequestId: c.requestID()}
	return ask(e, c.output, rpc.Retrying(apiv1.NewCategoryServiceClient(conn).RenameCategory), req, printCategory)
}

type categoriesRemoveCmd struct{ categoryChange }

func (c *categoriesRemoveCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.RemoveCategoryRequest{Id: c.ID, RequestId: c.requestID()}
	return ask(e, c.output, rpc.Retrying(apiv1.NewCategoryServiceClient(conn).RemoveCategory), req, func(p *printer, _ *apiv1.RemoveCategoryResponse) {
		p.line("Removed category %d. The archives that have it keep it.", c.ID)
	})
}
