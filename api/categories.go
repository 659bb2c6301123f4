package api

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

const categoryPage = 100

// Categories returns the service that shows the list of categories to anyone, and lets staff change it.
func Categories(kept *command.Categories, log *slog.Logger) Service {
	return Service{
		Desc:   &apiv1.CategoryService_ServiceDesc,
		Impl:   &categories{kept: kept, log: log},
		Routes: routes(apiv1.RegisterCategoryServiceHandlerClient, apiv1.NewCategoryServiceClient),
		Access: map[string]Access{"ListCategories": anyone, "AddCategory": staff, "RenameCategory": staff, "RemoveCategory": staff},
	}
}

type categories struct {
	apiv1.UnimplementedCategoryServiceServer
	kept *command.Categories
	log  *slog.Logger
}

func (c *categories) ListCategories(ctx context.Context, req *apiv1.ListCategoriesRequest) (*apiv1.ListCategoriesResponse, error) {
	var bad fault.Fields
	size, after := query.PageSize(&bad, req.GetPageSize(), categoryPage, category.MaxCategories), numberToken(&bad, req.GetPageToken())
	if err := bad.Err(); err != nil {
		return nil, err
	}
	if caller(ctx).Staff() { // They may just have changed the list on another instance.
		c.kept.CatchUp(ctx)
	}
	list, resp := c.kept.List().After(after), new(apiv1.ListCategoriesResponse)
	if len(list) > size {
		list = list[:size]
		resp.NextPageToken = strconv.Itoa(int(list[size-1].ID))
	}
	for _, listed := range list {
		resp.Categories = append(resp.Categories, categoryView(listed))
	}
	return resp, nil
}

func (c *categories) AddCategory(ctx context.Context, req *apiv1.AddCategoryRequest) (*apiv1.Category, error) {
	added := category.Category{ID: req.GetId(), Name: strings.TrimSpace(req.GetName())}
	return categoryView(added), c.change(ctx, req, category.Add{Category: added})
}

func (c *categories) RenameCategory(ctx context.Context, req *apiv1.RenameCategoryRequest) (*apiv1.Category, error) {
	renamed := category.Category{ID: req.GetId(), Name: strings.TrimSpace(req.GetName())}
	return categoryView(renamed), c.change(ctx, req, category.Rename{Category: renamed, ExpectedName: req.GetExpectedName()})
}

func (c *categories) RemoveCategory(ctx context.Context, req *apiv1.RemoveCategoryRequest) (*apiv1.RemoveCategoryResponse, error) {
	return new(apiv1.RemoveCategoryResponse), c.change(ctx, req, category.Remove{ID: req.GetId()})
}

type categoryRequest interface {
	proto.Message
	GetId() int32
	GetRequestId() string
}

func (c *categories) change(ctx context.Context, req categoryRequest, change category.Change) error {
	if err := c.kept.Change(ctx, callOf(ctx, req.GetRequestId(), req), change); err != nil {
		return err
	}
	c.log.Info("a category was changed", "id", req.GetId(), "request", proto.MessageName(req).Name(), "by", caller(ctx).Actor())
	return nil
}

func categoryView(c category.Category) *apiv1.Category {
	return &apiv1.Category{Id: c.ID, Name: c.Name}
}
